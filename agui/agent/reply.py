"""One model call: its deltas as events, and the message that they add up to."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Literal, cast

from agui._replace import replace
from agui.agent.frame import Frame
from agui.agent.history import REASONING_SUFFIX, SIGNATURE_KEY
from agui.agent.prompt import ModelPrompt
from agui.agent.trimming import ever_shorter
from agui.interrupts.pause import Call
from agui.interrupts.refusal import RunFailure
from agui.models.base import CallArguments, CallStart, Delta, Model, ModelError, ModelRequest, Reasoning, Usage
from agui.protocol import wire
from agui.protocol.codes import ForeignCode
from agui.protocol.wire import Event, JsonObject, Message
from agui.runtime.telemetry import Operation

MAX_CALLS = 256
MAX_CHARACTERS = 8_000_000

log = logging.getLogger("agui.agent")


@dataclass(slots=True)
class Draft:
    id: str
    name: str
    signature: str | None = None
    parts: list[str] = field(default_factory=list)
    shown: str | None = None
    """The name under which it was streamed; None until it is."""

    @property
    def call(self) -> Call:
        return Call(self.id, self.shown or self.name, "".join(self.parts))

    def in_message(self) -> wire.ToolCall:
        call = self.call
        made: wire.ToolCall = {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        return {**made, "encryptedValue": self.signature} if self.signature else made


class ReplyWriter:
    """Streams what it may, and keeps the rest until `release`.

    `show` gives the name that the client sees for a call, or None to keep the call back.
    """

    def __init__(self, frame: Frame, show: Callable[[Draft], str | None], *, hold_text: bool = False) -> None:
        self._frame = frame
        self._tag = cast(Event, frame.tag)
        self._show = show
        self._live = not hold_text
        self._id = frame.new_id("msg")
        self._reasoning_id = self._id + REASONING_SUFFIX
        self._open = ""
        self._size = 0
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._signature: str | None = None
        self._usage: Usage | None = None
        self.drafts: dict[int, Draft] = {}

    @property
    def text(self) -> str:
        return "".join(self._text)

    async def stream(self, prompt: ModelPrompt) -> None:
        """Call the model, with ever less of the history while its context overflows."""
        levels, owner = self._frame.tree.models.trim_levels, self._frame.subagent_run_id
        known = levels.get(owner, 0)
        for trimmed in ever_shorter(prompt.request.messages, known, prompt.gated):
            try:
                request = replace(prompt.request, messages=trimmed.messages)
                notices = [trimmed.event] if trimmed.level > known else []
                # A task of its own, or each delta would resume and suspend every coroutine above this one.
                await asyncio.create_task(self._call(prompt.model, request, notices))
            except RunFailure as error:
                if error.code != "model-context-overflow" or self._text or self._reasoning or self.drafts:
                    raise
            else:
                levels[owner] = trimmed.level
                return
        message = "The newest turn is too long for the model, even without the earlier ones."
        raise RunFailure(message, code="model-context-overflow")

    async def _call(self, model: Model, request: ModelRequest, notices: list[Event]) -> None:
        """`notices` are sent once the model has taken the request."""
        emit, feed, self._usage = self._frame.tree.run.emit, self.feed, None
        attributes = {"gen_ai.provider.name": model.provider, "gen_ai.request.model": model.name}
        with Operation("chat", model.name, attributes) as operation:
            try:
                async with aclosing(model.stream(request)) as batches:
                    first = await anext(batches, ())
                    operation.chunk_arrived()
                    await emit(self._tagged(notices) + feed(first))
                    async for deltas in batches:
                        await emit(feed(deltas))  # Even no events: the guard lets other tasks have a turn.
                operation.reply_ended(has_calls=bool(self.drafts))
            except RunFailure:
                raise
            except ModelError as error:
                raise RunFailure(str(error), code=ForeignCode(error.code)) from error
            except Exception as error:
                log.exception("the model %s failed", model.name)
                raise RunFailure("The model failed. The server's log has the cause.", code="model-error") from error
            finally:
                if usage := self._usage:
                    _count_usage(self._frame, model, usage)
                    operation.count_tokens(
                        input=usage.input_tokens,
                        output=usage.output_tokens,
                        reasoning=usage.reasoning_tokens,
                        cache_read=usage.cached_input_tokens,
                        cache_write=usage.cache_write_input_tokens,
                    )

    def feed(self, deltas: Sequence[Delta]) -> list[Event]:
        """This runs for every delta."""
        events: list[Event] = []
        for delta in deltas:
            if not isinstance(delta, str):
                self._feed_other(delta, events)
            elif delta:
                self._size += len(delta)
                self._text.append(delta)
                if self._live:
                    if self._open != "text":
                        self._switch("text", events)
                    events.append({"type": "TEXT_MESSAGE_CONTENT", "messageId": self._id, "delta": delta})
        if self._size > MAX_CHARACTERS or len(self.drafts) > MAX_CALLS:
            message = f"The model's reply is over {MAX_CHARACTERS:,} characters or {MAX_CALLS} tool calls."
            raise RunFailure(message, code="reply-too-large")
        return self._tagged(events) if self._tag else events

    def release(self, show: Callable[[Draft], str | None], text: str | None = None) -> list[Event]:
        """The events for whatever was kept back, with `text` in place of the model's, and for the end of the reply."""
        events: list[Event] = []
        if not self._live:
            held: list[Delta] = [Reasoning("".join(self._reasoning))] if self._reasoning else []
            held.append(self.text if text is None else text)
            self._live, self._reasoning, self._text, self._size = True, [], [], 0
            events += self.feed(held)
        self._show = show
        for draft in self.drafts.values():
            if draft.shown is None:
                self._announce(draft, events)
        self._switch("", events)
        if self._signature:
            events.append(_encrypted("message", self._reasoning_id, self._signature))
        for draft in self.drafts.values():
            if draft.shown is not None:
                end: Event = {"type": "TOOL_CALL_END", "toolCallId": draft.id}
                if draft.signature:
                    end["metadata"] = {SIGNATURE_KEY: draft.signature}
                events.append(end)
                events += [_encrypted("tool-call", draft.id, draft.signature)] if draft.signature else []
        return self._tagged(events)

    def close(self) -> list[Event]:
        """End a reply that is not to be used. What was kept back stays unseen."""
        events: list[Event] = []
        self._switch("", events)
        return self._tagged(events)

    def messages(self, *, with_calls: bool = True) -> list[Message]:
        messages: list[Message] = []
        if self._reasoning:
            messages.append({"id": self._reasoning_id, "role": "reasoning", "content": "".join(self._reasoning)})
            if self._signature:
                messages[0]["encryptedValue"] = self._signature
        calls = [draft.in_message() for draft in self.drafts.values()] if with_calls else []
        return [*messages, {"id": self._id, "role": "assistant", "content": self.text, "toolCalls": calls}]

    def _feed_other(self, delta: Delta, events: list[Event]) -> None:
        if isinstance(delta, Reasoning):
            self._signature = delta.signature or self._signature
            self._size += len(delta.text)
            # An empty one marks where hidden reasoning begins, so that its message comes before the answer's.
            if self._live and (delta.text or not self._reasoning):
                self._switch("reasoning", events)
            self._reasoning.append(delta.text)
            if delta.text and self._live:
                events.append(
                    {"type": "REASONING_MESSAGE_CONTENT", "messageId": self._reasoning_id, "delta": delta.text}
                )
        elif isinstance(delta, CallStart) and delta.index not in self.drafts:
            draft = self.drafts[delta.index] = Draft(
                self._frame.call_id(delta.id), delta.name or "unnamed", delta.signature
            )
            self._announce(draft, events)
        elif isinstance(delta, CallArguments) and delta.index in self.drafts:
            draft = self.drafts[delta.index]
            draft.signature = delta.signature or draft.signature
            self._size += len(delta.text)
            draft.parts.append(delta.text)
            if delta.text and draft.shown:
                events.append({"type": "TOOL_CALL_ARGS", "toolCallId": draft.id, "delta": delta.text})
        elif isinstance(delta, Usage):
            self._usage = delta
        else:
            raise RunFailure("The model's stream made no sense.", code="model-error")

    def _announce(self, draft: Draft, events: list[Event]) -> None:
        draft.shown = self._show(draft)
        if draft.shown is None:
            return
        self._switch("", events)
        if (tool := self._frame.tools.get(draft.name)) and tool.predict_state:
            mapped = tool.predict_state.items()
            value = [{"state_key": key, "tool": draft.shown, "tool_argument": argument} for key, argument in mapped]
            events.append({"type": "CUSTOM", "name": "PredictState", "value": value})
        events.append(
            {
                "type": "TOOL_CALL_START",
                "toolCallId": draft.id,
                "toolCallName": draft.shown,
                "parentMessageId": self._id,
            }
        )
        if arguments := "".join(draft.parts):
            events.append({"type": "TOOL_CALL_ARGS", "toolCallId": draft.id, "delta": arguments})

    def _switch(self, kind: str, events: list[Event]) -> None:
        if kind == self._open:
            return
        text, thought = self._id, self._reasoning_id
        if self._open == "text":
            events.append({"type": "TEXT_MESSAGE_END", "messageId": text})
        elif self._open == "reasoning":
            events.append({"type": "REASONING_MESSAGE_END", "messageId": thought})
            events.append({"type": "REASONING_END", "messageId": thought})
        if kind == "text":
            events.append({"type": "TEXT_MESSAGE_START", "messageId": text, "role": "assistant"})
        elif kind == "reasoning":
            events.append({"type": "REASONING_START", "messageId": thought})
            events.append({"type": "REASONING_MESSAGE_START", "messageId": thought, "role": "reasoning"})
        self._open = kind

    def _tagged(self, events: list[Event]) -> list[Event]:
        return [event | self._tag for event in events] if self._tag else events


def _count_usage(frame: Frame, model: Model, usage: Usage) -> None:
    names = {"provider": model.provider, "model": model.name}
    entries = cast(list[JsonObject], frame.tree.run.usage)
    entry = next((item for item in entries if names.items() <= item.items()), None)
    if entry is None:
        entries.append(entry := {**names})
    counts = {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "reasoningTokens": usage.reasoning_tokens,
        "cachedInputTokens": usage.cached_input_tokens,
        "cacheWriteInputTokens": usage.cache_write_input_tokens,
    }
    entry |= {name: entry.get(name, 0) + count for name, count in counts.items() if count is not None}
    if "inputTokens" in entry and "outputTokens" in entry:
        entry["totalTokens"] = entry["inputTokens"] + entry["outputTokens"]
    frame.tree.budget.spend("tokens", (usage.input_tokens or 0) + (usage.output_tokens or 0))


def _encrypted(subtype: Literal["message", "tool-call"], entity_id: str, value: str) -> Event:
    return {"type": "REASONING_ENCRYPTED_VALUE", "subtype": subtype, "entityId": entity_id, "encryptedValue": value}
