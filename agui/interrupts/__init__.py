"""Bindings, seals, and planning a resume from the client's history. No I/O."""

from agui.interrupts.binding import BINDING_KEY, Binding, attach_binding, read_binding

__all__ = ["BINDING_KEY", "Binding", "attach_binding", "read_binding"]
