"""What differs between clients."""

from collections.abc import Mapping

from agui.dialects.ai_sdk import AiSdkWire
from agui.dialects.standard import StandardWire
from agui.dialects.tanstack import TanStackWire, is_tanstack
from agui.dialects.wire import Wire
from agui.protocol.wire import RunInput

STANDARD = StandardWire()
TANSTACK = TanStackWire()
AI_SDK = AiSdkWire()
WIRES: Mapping[str, Wire] = {wire.name: wire for wire in (STANDARD, TANSTACK, AI_SDK)}


def choose_wire(dialect: str, headers: Mapping[str, str], request: RunInput) -> Wire:
    """`dialect` is `auto` or a wire's name; header names are in lower case."""
    if dialect != "auto":
        return WIRES[dialect]
    return TANSTACK if is_tanstack(headers, request) else STANDARD
