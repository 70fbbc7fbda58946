"""The operations of a JSON Patch (RFC 6902)."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from agui.protocol.base import WireModel

_BAD_ESCAPE = re.compile(r"~(?![01])")


def _check_pointer(pointer: str) -> str:
    if pointer[:1] not in ("", "/") or _BAD_ESCAPE.search(pointer):
        raise ValueError("Input should be a JSON Pointer")
    return pointer


# Not pydantic's own `pattern`, which cannot read a key that holds a lone surrogate.
JsonPointer = Annotated[
    str, AfterValidator(_check_pointer), WithJsonSchema({"type": "string", "pattern": "^(/([^/~]|~[01])*)*$"})
]


class ValueOperation(WireModel):
    op: Literal["add", "replace", "test"]
    path: JsonPointer
    value: Any


class RemoveOperation(WireModel):
    op: Literal["remove"] = "remove"
    path: JsonPointer


class TransferOperation(WireModel):
    op: Literal["move", "copy"]
    from_: JsonPointer = Field(alias="from")
    path: JsonPointer


PatchOperation = Annotated[ValueOperation | RemoveOperation | TransferOperation, Field(discriminator="op")]
