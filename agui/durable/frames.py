"""Turns a journal's frames back into events, for a reader in the same process."""

from agui.protocol import codec
from agui.protocol.sse import SSEDecoder
from agui.protocol.wire import Event


def events_in(frames: bytes) -> list[Event]:
    return [codec.loads_exact(frame.data) for frame in SSEDecoder(len(frames)).feed(frames)]
