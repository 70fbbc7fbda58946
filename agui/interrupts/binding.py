"""The binding: a typed, versioned description of a pause, in the interrupt's metadata."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator
from pydantic.alias_generators import to_camel

from agui.interrupts.pause import BINDING_KEY, BindingKind
from agui.protocol import Interrupt

_Interrupt = TypeVar("_Interrupt", Interrupt, dict[str, Any])


class Binding(BaseModel):
    """Says whose pause an interrupt is and what it is about. It describes; only the sealed id proves."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, strict=True, defer_build=True
    )

    v: Literal[1] = 1
    kind: BindingKind
    interrupt_id: str
    interrupted_run_id: str
    tool_name: str | None = None
    tool_call_id: str | None = None
    input_schema_hash: str | None = None
    approval_schema_hash: str | None = None
    output_schema_hash: str | None = None
    response_schema_hash: str | None = None
    contract: str | None = None
    contract_version: int | None = None

    @field_validator("v", mode="before")
    @classmethod
    def _true_is_not_one(cls, version: Any) -> Any:
        return None if isinstance(version, bool) else version

    @model_validator(mode="after")
    def _names_its_call(self) -> Self:
        if self.kind in ("tool-approval", "client-tool-execution") and None in (self.tool_name, self.tool_call_id):
            raise ValueError(f"a {self.kind} binding needs toolName and toolCallId")
        return self

    def to_wire(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


def attach_binding(interrupt: _Interrupt, binding: Binding) -> _Interrupt:
    """A copy of the interrupt (a model or its wire form) that carries the binding."""
    interrupt_id, metadata = _id_and_metadata(interrupt)
    if binding.interrupt_id != interrupt_id:
        raise ValueError("the binding's interrupt_id is not the interrupt's id")
    update = {"metadata": {**metadata, BINDING_KEY: binding.to_wire()}}
    return {**interrupt, **update} if isinstance(interrupt, dict) else interrupt.model_copy(update=update)


def read_binding(interrupt: Interrupt | Mapping[str, Any]) -> Binding | None:
    """The interrupt's binding. None means someone else's pause: no binding, an unknown version, or a broken one."""
    interrupt_id, metadata = _id_and_metadata(interrupt)
    found = metadata.get(BINDING_KEY)
    if not isinstance(found, dict) or "v" not in found:
        return None
    try:
        binding = Binding.model_validate(found, by_name=False)
    except ValidationError:
        return None
    return binding if binding.interrupt_id == interrupt_id else None


def _id_and_metadata(interrupt: Interrupt | Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    if not isinstance(interrupt, Mapping):
        return interrupt.id, interrupt.metadata or {}
    metadata = interrupt.get("metadata")
    return interrupt.get("id"), metadata if isinstance(metadata, Mapping) else {}
