"""Other frameworks behind this server, over HTTP or in process, with their pauses sealed."""

from agui.proxy.recognition import adapt
from agui.proxy.remote import Remote

__all__ = ["Remote", "adapt"]
