"""The playground: one page and its assets, which talk to the server's own routes."""

from agui_server.playground.files import routes

__all__ = ["routes"]
