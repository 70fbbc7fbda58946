"""Pydantic AI's adapter."""

import re

from agui.protocol.wire import JsonObject

_CLASH = re.compile(r"conflicts with existing tool from .*?: '([^']+)'")


def clashing_tool(error: str) -> str | None:
    """The tool of its own that the client declared too, if that is why it failed."""
    clash = _CLASH.search(error)
    return clash[1] if clash else None


def approved_calls(request: JsonObject) -> set[str]:
    """Its interrupts are named after their calls."""
    return {entry["interruptId"].removeprefix("int-") for entry in request.get("resume", ())}


def is_providers(call_id: str) -> bool:
    """Whether the model's provider ran this call, as it does a web search."""
    return call_id.startswith("pyd_ai_builtin")
