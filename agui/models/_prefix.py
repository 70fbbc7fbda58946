"""Where a run's context goes, so that the start of a prompt stays the same from turn to turn.

It opens the conversation, after the instructions and the tools. A model that binds its thinking to all that came before
needs more: there each signature also holds a digest of that prefix, and the context that was new to its reply. So a
change of context is appended and then replayed in place, and thinking whose prefix did change is left out.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from agui.models.base import ModelMessage, ModelRequest
from agui.protocol import codec

MAX_CARRIED_CONTEXT = 8000
"""Characters. Each change of a carried context stays in the prompt for good, so a longer one is not carried."""

_MARK = "bound1:"
_NO_CONTEXT = "The user's application no longer supplies any context."


class Binding(NamedTuple):
    prefix: str
    """The digest of all that the reply was shown."""
    context: str
    """What was added for this reply, if the context had changed."""

    def wrap(self, signature: str) -> str:
        return _MARK + codec.dumps_text([*self, signature])


def open_with_context(request: ModelRequest) -> list[ModelMessage]:
    messages = [_unwrapped(message)[0] if "reasoningSignature" in message else message for message in request.messages]
    _insert(messages, request.context, opening=True)
    return messages


def hold_prefix(request: ModelRequest) -> tuple[list[ModelMessage], Binding]:
    """The messages to send, and what the signature of their reply is to hold."""
    carried = len(request.context) <= MAX_CARRIED_CONTEXT
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    sent = hashlib.sha256(codec.dumps([request.instructions, tools, "" if carried else request.context]))
    messages: list[ModelMessage] = []
    shown, opening = "", True

    def with_context(context: str) -> "hashlib._Hash":
        longer = sent.copy()
        longer.update(codec.dumps(context))
        return longer

    for given in request.messages:
        message, binding = _unwrapped(given)
        if binding and (longer := with_context(binding.context)).hexdigest() == binding.prefix:
            _insert(messages, binding.context, opening=opening)
            sent, shown, opening = longer, binding.context or shown, False
        elif binding:
            message.pop("reasoningSignature")
            message.pop("reasoning", None)
        messages.append(message)
        sent.update(codec.dumps(_as_seen(message)))
    if not carried:
        _insert(messages, request.context, opening=True)
    context = (request.context or (shown and _NO_CONTEXT)) if carried else ""
    context = "" if context == shown else context
    _insert(messages, context, opening=opening)
    return messages, Binding(with_context(context).hexdigest(), context)


def _insert(messages: list[ModelMessage], context: str, *, opening: bool) -> None:
    """Before the first user message or, if not `opening`, at the end: before a user message that stands there."""
    if not context:
        return
    if opening:
        place = next((i for i, message in enumerate(messages) if message["role"] != "system"), len(messages))
    else:
        place = len(messages) - (messages[-1]["role"] == "user")
    messages.insert(place, {"id": "context", "role": "user", "content": context})


def _unwrapped(message: ModelMessage) -> tuple[ModelMessage, Binding | None]:
    """A copy with the provider's own signature, and the binding that was around it."""
    signature = message.get("reasoningSignature", "")
    if not signature.startswith(_MARK):
        return message, None
    try:
        fields = codec.loads(signature[len(_MARK) :])
    except codec.JsonError:
        fields = None
    match fields:
        case [str(prefix), str(context), str(inner)]:
            return {**message, "reasoningSignature": inner}, Binding(prefix, context)
    return {**message, "reasoningSignature": ""}, Binding("", "")


def _as_seen(message: ModelMessage) -> Sequence[object]:
    """What the provider sees of a message. Clients space a call's arguments as they like, and it parses them."""
    calls = [
        (call["id"], call["function"]["name"], _parsed(call["function"]["arguments"]))
        for call in message.get("toolCalls", ())
    ]
    return message["role"], message.get("content") or "", calls, message.get("reasoningSignature")


def _parsed(arguments: str) -> object:
    try:
        return codec.loads(arguments or "{}")
    except codec.JsonError:
        return arguments
