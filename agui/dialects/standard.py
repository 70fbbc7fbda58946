"""The dialect of the reference client, CopilotKit and assistant-ui."""

from collections.abc import Mapping, Sequence
from typing import Any

from agui.dialects.interrupt import Advertised
from agui.dialects.presenter import Presenter, StandardPresenter, without_holders
from agui.interrupts.pause import Pause, Prompt, Schema
from agui.interrupts.refusal import Refusal
from agui.interrupts.schemas import self_contained

STATUS_KEY = "agui:status"
"""In a result's metadata: why it is not a success. The event has no error field."""

Event = dict[str, Any]


class Dialect:
    name = "standard"
    keeps_state = True
    """The client sends the state back. If not, state crosses a pause in the seal."""
    holds_calls = False
    """The client leaves a paused frontend call alone until an interrupt tells it to run the tool."""
    keeps_refused_pauses = False
    """The client shows its prompts again after a `RUN_ERROR`. The others jam unless the run finishes."""

    def read(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The request's history, with what the client moved put back."""
        return without_holders(messages)

    def presenter(self) -> Presenter:
        """A new one, for one run."""
        return StandardPresenter()

    def advertise(self, pause: Pause, client_tools: Sequence[Mapping[str, Any]]) -> Advertised:
        prompt = pause.prompt
        if pause.kind != "approval":
            return Advertised(response=prompt.response_schema)
        return Advertised(
            response=_approval_schema(prompt),
            input=prompt.input_schema,
            approve=prompt.approve_schema,
            deny=prompt.deny_schema,
        )

    def accepted(self, interrupt_ids: Sequence[str]) -> list[Event]:
        """Events that tell the client that its answers were taken."""
        return []

    def refusal_metadata(self, refusals: Sequence[Refusal], request: Mapping[str, Any], run_id: str) -> Event | None:
        """Metadata for the `RUN_ERROR` that refuses a resume of the run `run_id`."""
        return None


def _approval_schema(prompt: Prompt) -> Schema:
    # assistant-ui drops its built-in approval at almost any further keyword, `additionalProperties` included.
    properties: dict[str, Schema] = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    schema: Schema = {"type": "object", "properties": properties, "required": ["approved"]}
    if prompt.input_schema is not None:
        properties["editedArgs"] = self_contained(prompt.input_schema)
    approve, deny = (
        None if part is None else self_contained(part) for part in (prompt.approve_schema, prompt.deny_schema)
    )
    if approve is not None and deny is not None:
        properties["payload"] = approve if approve == deny else {"anyOf": [approve, deny]}
        schema["else"] = {"properties": {"payload": deny}}
    elif (only := deny if approve is None else approve) is not None:
        properties["payload"] = only
    if approve is not None:
        schema["if"] = {"properties": {"approved": {"const": True}}}
        schema["then"] = {"properties": {"payload": approve}, "required": ["payload"]}
    return schema
