"""Structured logs. They hold ids, codes and counts; never message content, answers, seals or keys."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from typing import Any

MAX_FIELD_CHARACTERS = 200

logger = logging.getLogger("agui.server")

_PLAIN = re.compile(r"[\w.:@/+-]+", re.ASCII)


def log_event(level: int, event: str, fields: dict[str, Any], *, error: BaseException | None = None) -> None:
    """Log `event key=value ...`. A handler finds the same as a dict in the record's `agui` attribute."""
    if logger.isEnabledFor(level):
        kept = {name: _bounded(value) for name, value in fields.items() if value is not None}
        logger.log(level, "%s%s", event, _Pairs(kept), exc_info=error, extra={"agui": {"event": event, **kept}})


def _bounded(value: Any) -> Any:
    return value[:MAX_FIELD_CHARACTERS] if isinstance(value, str) else value


class _Pairs(dict[str, Any]):
    def __str__(self) -> str:
        # Clients choose the ids, so anything unusual is quoted and cannot pass for another field or line.
        return "".join(f" {name}={value if _is_plain(value) else json.dumps(value)}" for name, value in self.items())


def _is_plain(value: object) -> bool:
    return type(value) is int or (isinstance(value, str) and _PLAIN.fullmatch(value) is not None)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **(getattr(record, "agui", None) or {"event": record.getMessage()}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_to_stderr(level: str, form: str) -> None:
    """Set up logging for the command. A `Server` in an application leaves that to the application."""
    handler = logging.StreamHandler(sys.stderr)
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(JsonLines() if form == "json" else text)
    threshold = logging.getLevelNamesMapping()[level.upper()]
    for name, least in (("agui", threshold), ("uvicorn", max(threshold, logging.WARNING))):
        family = logging.getLogger(name)
        family.handlers = [handler]
        family.setLevel(least)
        family.propagate = False
