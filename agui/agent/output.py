"""Structured final output. The model gives it through a tool that the client never sees."""

from typing import Any

from pydantic import ValidationError

from agui.agent.fitting import with_strings_decoded
from agui.agent.tools import parse_arguments
from agui.agent.values import Shape, to_json
from agui.models.base import ToolSpec
from agui.protocol import codec

OUTPUT_TOOL = "agui_result"


class Output:
    def __init__(self, annotation: Any) -> None:
        self._shape = Shape(annotation)
        schema = self._shape.untitled_schema()
        # A tool's arguments must be an object.
        self._wrapped = schema.get("type") != "object"
        if self._wrapped:
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"], **definitions}
        self.spec = ToolSpec(OUTPUT_TOOL, "Give the final answer.", schema)

    def from_arguments(self, text: str) -> Any:
        arguments = parse_arguments(text)
        value = arguments.get("value") if self._wrapped else arguments
        try:
            return self._checked(value)
        except ValidationError:
            return self._checked(with_strings_decoded(value, self._shape.schema))

    def from_text(self, text: str) -> Any:
        """Small models often write the JSON instead of calling the tool. Raises ValueError."""
        return self._checked(codec.loads_exact(text.strip().removeprefix("```json").strip("`")))

    def _checked(self, value: Any) -> Any:
        return to_json(self._shape.dump(self._shape.read(value)))
