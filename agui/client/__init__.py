"""An async client for any AG-UI server."""

from agui.client.conversation import Conversation
from agui.client.errors import ClientError, HTTPError, StreamError
from agui.client.http import Client
from agui.client.interrupts import OpenInterrupt
from agui.client.turn import RunError, Turn

__all__ = ["Client", "ClientError", "Conversation", "HTTPError", "OpenInterrupt", "RunError", "StreamError", "Turn"]
