"""Bindings, seals, and planning a resume from the client's history. No I/O."""

from typing import TYPE_CHECKING

from agui._on_demand import on_demand
from agui.interrupts.pause import BINDING_KEY

if TYPE_CHECKING:
    from agui.interrupts.binding import Binding, attach_binding, read_binding
else:
    __getattr__ = on_demand(__name__, binding=["Binding", "attach_binding", "read_binding"])

__all__ = ["BINDING_KEY", "Binding", "attach_binding", "read_binding"]
