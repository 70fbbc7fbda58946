"""The events of a framework's own AG-UI adapter, as an upstream's stream."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

logger = logging.getLogger("agui.proxy")

AGENT_FAILED = {"type": "RUN_ERROR", "message": "See the server's log."}


async def in_wire_form(events: Any, name: str) -> AsyncGenerator[list[Any], None]:
    async with aclosing(events):
        async for event in events:
            wire = event.model_dump(mode="json", by_alias=True, warnings=False, fallback=str)
            if wire["type"] == "RUN_ERROR":
                # The adapters send the text of any exception, which may hold a key or a query.
                logger.error("%s: the agent failed: %r", name, wire["message"])
                wire = dict(AGENT_FAILED)
            yield [wire]
