"""A pause as a source sees it: free of seals and of any client's dialect."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, TypedDict

from agui.protocol.wire import JsonObject, Schema

DEFAULT_LIFETIME = 24 * 3600
MAX_LIFETIME = 30 * 24 * 3600

BINDING_KEY = "agui:binding"

BindingKind = Literal["tool-approval", "client-tool-execution", "question", "limit", "generic"]
PauseKind = Literal["approval", "question", "client-tool", "limit", "generic"]


def now_micros() -> int:
    return int(time.time() * 1_000_000)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Call(NamedTuple):
    id: str
    name: str
    arguments: str
    """JSON text, exactly as it was streamed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientSchemas:
    """A TanStack client's exact JSON Schemas. They decide its hashes only; the server validates with its own."""

    input: Schema | None = None
    approve: Schema | None = None
    deny: Schema | None = None
    output: Schema | None = None
    request: Schema | None = None
    answer: Schema | None = None


class Contract(TypedDict):
    name: str
    version: int
    key: str
    request: JsonObject


@dataclass(slots=True, kw_only=True)
class Prompt:
    """What the person is shown."""

    reason: str
    message: str | None = None
    response_schema: Schema | None = None
    """Checked against the answer before it is claimed. An approval's is built from the three schemas below."""
    metadata: JsonObject | None = None
    input_schema: Schema | None = None
    """An approval's arguments. None means that they cannot be edited."""
    approve_schema: Schema | None = None
    deny_schema: Schema | None = None
    contract: Contract | None = None
    client_schemas: ClientSchemas | None = None
    arguments: str | None = None
    """What an approval's tool will get, where that is not the call's own text."""
    payload_optional: bool | None = None
    """An approval may come without the payload that `approve_schema` describes."""


@dataclass(slots=True, kw_only=True)
class Pause:
    """One thing that a run waits for. All of it travels in the seal, but for a prompt that is `derived`."""

    kind: PauseKind
    prompt: Prompt
    call: Call | None = None
    """The call that waits. Only a call that the source itself produced, or that a seal vouched for."""
    root: Call | None = None
    """For a pause inside a subagent, the call in the client's history that started it."""
    subagent_run_id: str | None = None
    version: str = ""
    """A digest of what the pause depends on. If that changes, the pause is stale."""
    private: Any = None
    """JSON that the source gets back with the answer. Clients can neither read nor change it."""
    derived: bool = False
    """`Source.restore` can rebuild the prompt, which keeps it out of the seal."""
    expires_in: float | None = None
    issued: int = field(default_factory=now_micros)
    batch: str | None = None
    """Set when this pause repeats an earlier one, so that both share one claim. Otherwise the gate draws a new id."""

    @property
    def anchor(self) -> Call | None:
        """The call that must stand in the client's history."""
        return self.root or self.call

    @property
    def shown_arguments(self) -> str:
        return self.prompt.arguments or (self.call.arguments if self.call else "")

    @property
    def deadline(self) -> float:
        return self.issued / 1_000_000 + (DEFAULT_LIFETIME if self.expires_in is None else self.expires_in)
