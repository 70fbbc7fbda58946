"""The agent `demo`: a support desk that needs no key, and whose refunds move no money."""

from agui_server.demo.desk import make_demo

__all__ = ["make_demo"]
