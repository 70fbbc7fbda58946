"""The one step that shapes a request for a provider. It is pure, and `_profiles.py` has all that it goes by.

For every provider: tools get usable names and plain schemas, the context leaves the instructions, attachments that the
API cannot take become text, and neighbouring user messages are joined.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from agui.models._media import Media, as_parts, joined, read_media, text_part
from agui.models._prefix import Binding, hold_prefix, open_with_context
from agui.models._profiles import Profile
from agui.models._schemas import plain_parameters
from agui.models.base import CallStart, Delta, ModelMessage, ModelRequest, Reasoning, ToolSpec, noted
from agui.protocol import wire

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]|^(?=[0-9-])")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


class Api(NamedTuple):
    """What a request format can hold."""

    takes: Callable[[Media], bool]
    media_in_results: bool = True


@dataclass(frozen=True, slots=True)
class Shaped:
    request: ModelRequest
    _own_names: dict[str, str]
    _binding: Binding | None

    @property
    def restore(self) -> Callable[[list[Delta]], list[Delta]] | None:
        """What turns the provider's deltas back into the agent's, if they differ."""
        return self._restore if self._own_names or self._binding else None

    def _restore(self, deltas: list[Delta]) -> list[Delta]:
        for position, delta in enumerate(deltas):
            if isinstance(delta, CallStart) and delta.name in self._own_names:
                deltas[position] = replace(delta, name=self._own_names[delta.name])
            elif isinstance(delta, Reasoning) and delta.signature and self._binding:
                deltas[position] = replace(delta, signature=self._binding.wrap(delta.signature))
        return deltas


def shape(request: ModelRequest, profile: Profile, api: Api) -> Shaped:
    names = _sent_names(request.tools)
    tools = [
        ToolSpec(names.get(tool.name, tool.name), tool.description, plain_parameters(tool.parameters))
        for tool in request.tools
    ]
    before, context, after = request.instructions.rpartition(request.context) if request.context else ("", "", "")
    instructions = before.removesuffix("\n\n") + after if context else request.instructions
    messages = [
        message
        if "toolCallId" not in message and "toolCalls" not in message
        else _renamed(noted(message), names, profile)
        for message in request.messages
    ]
    request = ModelRequest(instructions, messages, tools, context)
    messages, binding = hold_prefix(request) if profile.binds_thinking else (open_with_context(request), None)
    system = [instructions] if instructions else []
    shaped = _in_turns(_with_usable_media(messages, api), system, profile)
    return Shaped(ModelRequest("\n\n".join(system), shaped, tools), {sent: own for own, sent in names.items()}, binding)


def usable_name(name: str) -> str:
    return _NOT_IN_NAMES.sub("_", name)[:64] or "unnamed"


def _sent_names(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """The names that have to change, and what to."""
    taken = {tool.name for tool in tools}
    names = {}
    for own in sorted(name for name in taken if usable_name(name) != name):
        sent = usable_name(own)
        while sent in taken:
            sent = f"{sent[:54]}_{_short_digest(own + sent)}"
        taken.add(sent)
        names[own] = sent
    return names


def _renamed(message: ModelMessage, names: dict[str, str], profile: Profile) -> ModelMessage:
    def call_id(own: str) -> str:
        return _short_digest(own) if profile.short_call_ids and not _SHORT_ID.fullmatch(own) else own

    if "toolCallId" in message:
        return {**message, "toolCallId": call_id(message["toolCallId"])}
    calls: list[wire.ToolCall] = []
    for call in message["toolCalls"]:
        name, arguments = call["function"]["name"], call["function"].get("arguments")
        function: wire.FunctionCall = {"name": names.get(name) or usable_name(name), "arguments": arguments or "{}"}
        calls.append({**call, "id": call_id(call["id"]), "function": function})
    return {**message, "toolCalls": calls}


def _with_usable_media(messages: list[ModelMessage], api: Api) -> Iterable[ModelMessage]:
    """Where a result holds only text, its media follow the turn's results in a user message."""
    moved: list[wire.ContentPart] = []
    for message in messages:
        if moved and message["role"] != "tool":
            yield _attachments(moved)
            moved = []
        if isinstance(message.get("content"), list):
            parts = []
            for part in message["content"]:
                if part.get("type") != "text" and not api.takes(media := read_media(part)):
                    part = text_part(media.as_text())
                elif part.get("type") != "text" and message["role"] == "tool" and not api.media_in_results:
                    moved.append(part)
                    part = text_part("[Attachment: see the next user message]")
                parts.append(part)
            message = {**message, "content": joined(parts)}
        yield message
    if moved:
        yield _attachments(moved)


def _attachments(parts: list[wire.ContentPart]) -> ModelMessage:
    return {"id": "attachments", "role": "user", "content": [text_part("[Attachments from the tool results]"), *parts]}


def _in_turns(messages: Iterable[ModelMessage], system: list[str], profile: Profile) -> list[ModelMessage]:
    """Moves the system messages that may not stay to `system`."""
    turns: list[ModelMessage] = []
    runs: dict[int, list[wire.ContentPart]] = {}
    previous = ""
    for message in messages:
        role = message["role"]
        if role == "system" and (not turns or profile.roles_alternate):
            system.append(message["content"])
            continue
        if role == "user" and previous == "user":
            runs.setdefault(len(turns) - 1, []).extend(as_parts(message["content"]))
            continue
        if role == "user" and previous == "tool" and profile.roles_alternate:
            turns.append({"id": "noted", "role": "assistant", "content": "Noted."})
        turns.append(message)
        previous = role
    for place, rest in runs.items():
        turns[place] = {**turns[place], "content": joined([*as_parts(turns[place]["content"]), *rest])}
    return turns


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]
