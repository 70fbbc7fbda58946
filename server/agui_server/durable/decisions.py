"""The route of the decisions, and who may read all of them."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.decisions import Decisions, Wanted
from agui.durable.service import call_back
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.durable import reading
from agui_server.replies import json_reply

Auditor = Callable[[Caller], object]

_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST = datetime(2200, 1, 1, tzinfo=UTC)


class DecisionRoutes:
    def __init__(self, decisions: Decisions, auditors: Sequence[Auditor]) -> None:
        self._decisions = decisions
        self._auditors = auditors

    async def list_decisions(self, request: Request, caller: Caller, source: Source) -> Response:
        wanted = Wanted(
            reader=None if any([await call_back(rule, caller) for rule in self._auditors]) else caller.id,
            person=reading.query(request, "person"),
            thread=reading.query(request, "threadId"),
            tool=reading.query(request, "toolName"),
            since=_micros(request, "since") or 0,
            until=_micros(request, "until"),
        )
        items, cursor = await self._decisions.page(source.name, wanted, **reading.paging(request))
        return json_reply(reading.page("decisions", items, cursor))


def _micros(request: Request, name: str) -> int | None:
    if (text := reading.query(request, name)) is None:
        return None
    try:
        # The + of an offset arrives as a space, unless it was escaped.
        moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) (\d\d(:?\d\d)?)$", r"\1+\2", text.strip().upper()))
    except ValueError:
        raise reading.invalid(name, "must be a date or a time, such as 2026-01-31 or 2026-01-31T09:30:00Z") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (min(max(moment, _EPOCH + timedelta(seconds=1)), _LATEST) - _EPOCH) // timedelta(microseconds=1)
