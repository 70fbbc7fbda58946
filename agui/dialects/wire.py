"""A wire: all that the server knows of one kind of client. Its name is the `dialect` setting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from agui.dialects.interrupt import Advertised
from agui.interrupts.pause import Call, ClientSchemas, Pause, Prompt
from agui.interrupts.refusal import Refusal
from agui.interrupts.schemas import self_contained
from agui.protocol.wire import Event, JsonObject, Message, RunInput, Schema, Tool


class Presenter(ABC):
    """Fits one run's events to the way a client groups them into messages."""

    @abstractmethod
    def adapt(self, events: list[Event]) -> list[Event]:
        """A batch as the client should get it. This runs for every delta."""

    @abstractmethod
    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        """What goes before an interrupt outcome: the messages snapshot, wherever the client can take one."""


class Wire(ABC):
    name: str
    keeps_state = True
    """The client sends the state back. If not, state crosses a pause in the seal."""
    keeps_result_ids = True
    """The client sends each result back under the message id that it was given."""
    keeps_refused_pauses = False
    """The client shows its prompts again after a refusal, and can then cancel them. Others must be asked anew."""
    pages = False
    """Once it has loaded a stored thread in pages, the client sends only the messages that it thinks are new."""

    # Reading a request.

    @abstractmethod
    def read(self, messages: list[Message]) -> list[Message]:
        """The request's history, with what the client moved put back."""

    def is_made_up(self, stand_in: JsonObject) -> bool | None:
        """Whether a result that looks like a person's answer is the client's own. None if only its place can tell."""
        return None

    # Handing over a frontend call.

    def conceal(self, tool: str) -> str:
        """The name under which to show a frontend call that the client must not run yet."""
        return tool

    def runs_on_sight(self, name: str) -> bool:
        """Whether the client runs a frontend call of this name as soon as it sees it, whatever the server holds."""
        return False

    def hand_over(self, calls: Sequence[Call], schemas: Mapping[str, ClientSchemas | None]) -> list[Pause]:
        """Pauses that tell the client to run calls from an earlier reply. Empty if it needs no telling."""
        return []

    # Wording what is sent.

    @abstractmethod
    def presenter(self) -> Presenter:
        """A new one, for one run."""

    def advertise(self, pause: Pause, client_tools: Sequence[Tool]) -> Advertised:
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

    def failed_resume(
        self, error: Event, cancelled: Event, refusals: Sequence[Refusal], request: RunInput, paused_run: str
    ) -> list[Event]:
        """The last events of a resume that ends in `error`. `cancelled` is a `RUN_FINISHED` for the same run."""
        return [error]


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
        required = {} if prompt.payload_optional else {"required": ["payload"]}
        schema["then"] = {"properties": {"payload": approve}, **required}
    return schema
