"""Pydantic AI's adapter."""

import re

_CLASH = re.compile(r"conflicts with existing tool from .*?: '([^']+)'")


def clashing_tool(error: str) -> str | None:
    """The tool of its own that the client declared too, if that is why it failed."""
    clash = _CLASH.search(error)
    return clash[1] if clash else None
