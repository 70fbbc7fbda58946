"""The route of the decisions."""

import re

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.decisions import Wanted
from agui.durable.moments import NOT_A_MOMENT, micros_of
from agui.durable.service import Durable
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.durable import reading
from agui_server.replies import json_reply


class DecisionRoutes:
    def __init__(self, durable: Durable) -> None:
        self._durable = durable

    async def list_decisions(self, request: Request, caller: Caller, source: Source) -> Response:
        wanted = Wanted(
            reader=await self._durable.reader(caller),
            person=reading.query(request, "person"),
            thread=reading.query(request, "threadId"),
            tool=reading.query(request, "toolName"),
            since=_micros(request, "since") or 0,
            until=_micros(request, "until"),
        )
        items, cursor = await self._durable.stored.decisions.page(source.name, wanted, **reading.paging(request))
        return json_reply(reading.page("decisions", items, cursor))


def _micros(request: Request, name: str) -> int | None:
    if (text := reading.query(request, name)) is None:
        return None
    try:
        # The + of an offset arrives as a space, unless it was escaped.
        return micros_of(name, re.sub(r"(:[\d.]+) (\d\d(:?\d\d)?)$", r"\1+\2", text.strip()))
    except ValueError:
        raise reading.invalid(name, NOT_A_MOMENT) from None
