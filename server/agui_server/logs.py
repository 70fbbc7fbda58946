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
_encode = json.JSONEncoder(default=str).encode


def log_event(level: int, event: str, fields: dict[str, Any], *, error: BaseException | None = None) -> None:
    """Log `event key=value ...`. A handler finds the same as a dict in the record's `agui` attribute."""
    if logger.isEnabledFor(level):
        kept = {
            name: value[:MAX_FIELD_CHARACTERS] if isinstance(value, str) else value
            for name, value in fields.items()
            if value is not None
        }
        # Not `logger.log`, which would walk the stack only to find this line.
        raised = None if error is None else (type(error), error, error.__traceback__)
        record = logger.makeRecord(logger.name, level, __file__, 0, "%s%s", (event, _Pairs(kept)), raised, "log_event")
        record.agui = {"event": event, **kept}
        logger.handle(record)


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
        return _encode(line)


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
