"""What the agent asks of a language model, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from agui.protocol import wire


class ModelError(Exception):
    """The model call failed. The message is shown to the client, so it holds no secret and no provider text."""

    def __init__(self, message: str, *, code: str = "model-error") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: wire.Schema


class ModelMessage(wire.Message, total=False):
    """A message as a model gets it: an assistant's has its reasoning."""

    reasoning: str
    reasoningSignature: str
    note: str


def noted(message: ModelMessage) -> ModelMessage:
    """With its note at the end of its content."""
    if "note" not in message:
        return message
    content, note = message["content"], message["note"]
    return {
        **message,
        "content": f"{content}\n\n{note}" if isinstance(content, str) else [*content, {"type": "text", "text": note}],
    }


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One model call.

    `messages` are AG-UI messages in wire form, already put in the order that strict providers accept. Treat them as
    read-only. The roles are `user` (text or parts), `assistant`, `tool` (text or parts) and, if trusted, `system`.
    An assistant message may also have `reasoning` and `reasoningSignature`, and a call an `encryptedValue`. A tool
    message may have a `note`, which says who approved its call; send it after the content.
    """

    instructions: str
    messages: Sequence[ModelMessage]
    tools: Sequence[ToolSpec] = ()
    context: str = ""
    """The end of `instructions`, which quotes the run's context. It changes often, so a model may move it later."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A piece of visible reasoning, or the opaque value that the provider wants back with it."""

    text: str = ""
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class CallStart:
    """Opens a tool call. `index` is unique within the reply; `id` is the provider's and may be missing or repeated."""

    index: int
    name: str
    id: str | None = None
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class CallArguments:
    """More of a started call: argument text, or a signature that came after its start."""

    index: int
    text: str = ""
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """The token counts of one reply, sent at most once. Unknown counts are None."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


Delta = str | Reasoning | CallStart | CallArguments | Usage
"""A plain string is answer text."""


class Model(ABC):
    name: str = "model"
    provider: str = "custom"
    input_media: Sequence[str] | None = None
    """Which of `image`, `audio`, `video` and `pdf` it is sent, for the capabilities document. None is undeclared."""

    @abstractmethod
    def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        """Yield the reply, one batch for each upstream read. Raise `ModelError` unless it arrived whole."""

    async def close(self) -> None:  # noqa: B027
        """Release connections. A model that is used again reconnects."""
