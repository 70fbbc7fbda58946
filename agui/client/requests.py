"""Putting a request together."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from agui.protocol import codec
from agui.protocol.base import PROTOCOL_VERSION
from agui.protocol.reading import read_input
from agui.protocol.wire import Readable, RunInput

Content = str | Sequence[BaseModel | Readable]
"""A user's message: text, or content parts."""
Items = Sequence[BaseModel | Readable]
"""Protocol models, or the same in wire form."""


def new_id() -> str:
    return str(uuid.uuid4())


def as_json(value: object) -> Any:
    """A copy made of plain JSON values."""
    return codec.loads_exact(codec.dumps_text(_plain(value)))


def _plain(value: object) -> object:
    # Pydantic is kept away from plain text and keys, since it refuses lone surrogates.
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else to_jsonable_python(value, by_alias=True)


def new_request(thread_id: str, messages: Items, content: Content | None = None, **fields: object) -> RunInput:
    """A validated request that shares nothing with its arguments. Raises `InputError`."""
    said = [] if content is None else [{"id": new_id(), "role": "user", "content": content}]
    envelope = {"threadId": thread_id, "runId": new_id(), "protocolVersion": PROTOCOL_VERSION}
    return read_input(codec.dumps(_plain(envelope | {"messages": [*messages, *said]} | fields)))
