"""Strict JSON Schemas, generated from the models. `python -m agui.conformance.schemas DIR` writes them."""

import argparse
import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from agui import protocol
from agui.interrupts.binding import Binding
from agui.protocol.operations import RemoveOperation, TransferOperation, ValueOperation
from agui.protocol.wire import Schema

_DOCUMENTS = {
    "event": "Event",
    "run-agent-input": "RunAgentInput",
    "interrupt": "Interrupt",
    "resume-entry": "ResumeEntry",
    "capabilities": "AgentCapabilities",
    "binding": "Binding",
}
_OPEN_OBJECTS = (ValueOperation, RemoveOperation, TransferOperation, Binding)


class _WireSchema(GenerateJsonSchema):
    """Describes what a producer may send, which is less than what the models will read."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"]) or {"not": {"type": "null"}}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        # `typing` caches equal types, so the order of a Literal's values depends on what else was imported first.
        return super().literal_schema({**schema, "expected": sorted(schema["expected"])})

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        model: Any = schema["cls"]
        # A tag has a default so that Python code need not repeat it. On the wire it is required.
        described["required"] = [
            field.alias
            for field in model.model_fields.values()
            if field.is_required() or (field.default is not None and field.default_factory is None)
        ]
        described["additionalProperties"] = model in _OPEN_OBJECTS
        return described


@cache
def schema_of(name: str) -> Schema:
    title = _DOCUMENTS[name]
    described = Binding if title == "Binding" else getattr(protocol, title)
    schema = TypeAdapter(described).json_schema(schema_generator=_WireSchema)
    return {"$schema": _WireSchema.schema_dialect, "title": title, **schema}


def schema_files() -> dict[str, str]:
    """The text of each file, by name."""
    return {f"{name}.json": json.dumps(schema_of(name), indent=2) + "\n" for name in _DOCUMENTS}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the JSON Schemas of AG-UI 1.0 and of agui's binding.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("schemas"))
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
