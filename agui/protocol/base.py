"""What all wire types share."""

import operator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

PROTOCOL_VERSION = "1.0"
MAX_SAFE_INTEGER = 2**53 - 1

T = TypeVar("T")


def _whole_number(value: Any) -> Any:
    """JSON has one kind of number: 3.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Omittable = Annotated[T | None, Field(exclude_if=partial(operator.is_, None))]
"""None means absent: the field is left out, never written as null."""
Timestamp = Annotated[int, Field(ge=-MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER), BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER), BeforeValidator(_whole_number)]
Items = Annotated[list[T], Field(fail_fast=True)]
"""Stops at the first bad item. A request may hold millions, and an error for each would take gigabytes."""


class WireModel(BaseModel):
    """snake_case in Python and camelCase on the wire.

    Reading (`model_validate`) drops unknown fields, as the protocol asks. The constructor refuses them, so that a
    mistyped keyword is an error. Neither converts between types.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        strict=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    if not TYPE_CHECKING:  # Type checkers keep the signature that they derive from the fields.

        def __init__(self, /, **fields):
            self.__pydantic_validator__.validate_python(fields, self_instance=self, extra="forbid")

        # Without this mark, pydantic would send `model_validate` through the constructor too.
        __init__.__pydantic_base_init__ = True

    def to_wire(self) -> dict[str, Any]:
        """Plain JSON values under camelCase keys, with absent fields left out."""
        wire: dict[str, Any] = self.__pydantic_serializer__.to_python(self, warnings=False)
        return wire
