"""AG-UI events as the chunks of an AI SDK UI message stream, and a stored thread as UI messages.

The client sends answers by itself only when every call in its message's last step is answered or settled, and sends
them again and again if a reply leaves one of them answered. It can change only the parts of that one message.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import cast

from agui.dialects.ai_sdk import CARD_PREFIX, RESULT_PART, STATE_PART
from agui.dialects.ai_sdk_requests import UiMessage, last_step, ours, parsed
from agui.interrupts.calls import HistoryCalls, result_id
from agui.interrupts.hashing import digest
from agui.interrupts.pause import BINDING_KEY
from agui.interrupts.refusal import ERROR_KEY
from agui.ledger.outcomes import STATUS_KEY, Settled, result_event
from agui.protocol.patch import PatchError, apply_patch
from agui.protocol.wire import ContentPart, Event, Interrupt, JsonObject, Message, Outcome

Chunk = JsonObject


@dataclass(slots=True, kw_only=True)
class _Call:
    id: str
    name: str
    known: JsonObject
    """What the part's metadata holds, beside the arguments."""
    arguments: list[str] = field(default_factory=list)
    edited: bool = False
    has_part: bool = True
    """In the message that is being written."""
    card: str | None = None
    """The part that last carried its pause, if not its own."""
    seal: str | None = None
    """Of the pause by which it was handed to the client."""

    @property
    def text(self) -> str:
        return "".join(self.arguments)


class Translator:
    """One reply. `history` is what the client holds, and `reply` the message that it is adding to."""

    def __init__(self, history: Sequence[Message], state: object = None, reply: UiMessage | None = None) -> None:
        asked = next((message["id"] for message in reversed(history) if message["role"] == "user"), "")
        self._id = reply["id"] if reply else f"reply_{digest(asked, size=12)}"
        self._state = state
        self._history = HistoryCalls(history)
        self._seen = {message["id"] for message in history}
        self._calls: dict[str, _Call] = {}
        self._step: dict[str, str] = {}
        """The state of each call's part in the last step."""
        self._denied: set[str] = set()
        self._step_is_over = True
        self._streaming: set[str] = set()
        self._activities: dict[str, JsonObject] = {}
        self._out: list[Chunk] = []
        for part in reply["parts"] if reply else ():
            known, part_id = ours(part.get("callProviderMetadata")), part.get("toolCallId")
            if part_id and (call := self._call(str(known.get("for", part_id)))):
                call.seal = known.get("seal", call.seal)
                call.card = part_id if part_id.startswith(CARD_PREFIX) else call.card
                call.has_part |= not part_id.startswith(CARD_PREFIX)
                call.known = call.known if part_id.startswith(CARD_PREFIX) else known
                if (approval := part.get("approval")) and approval.get("approved") is False:
                    self._denied.add(part_id)
        if reply:
            self._step = {str(part["toolCallId"]): part.get("state") or "" for part in last_step(reply)}
        self._cards = {
            key for key in self._step if key.startswith(CARD_PREFIX) and self._step[key] == "approval-responded"
        }
        """Those that this request answers, until they are settled."""

    def feed(self, events: Iterable[Event]) -> list[Chunk]:
        """This runs for every delta."""
        for event in events:
            if handle := _HANDLERS.get(event["type"]):
                handle(self, event)
        out, self._out = self._out, []
        return out

    def _call(self, call_id: str) -> _Call | None:
        if call_id not in self._calls and (call := self._history.by_id.get(call_id)):
            self._calls[call_id] = _Call(
                id=call_id, name=call.name, known={}, arguments=[call.arguments], has_part=False
            )
        return self._calls.get(call_id)

    def _begin_step(self, *, always: bool = False) -> None:
        # The client looks for a call's part in the last step only, so one whose arguments are arriving must stay there.
        if always or (self._step_is_over and not self._streaming):
            self._out.append({"type": "start-step"})
            self._step, self._step_is_over = {}, False

    def _start(self, event: Event) -> None:
        self._out.append({"type": "start", "messageId": self._id, "messageMetadata": {"runId": event["runId"]}})

    # Text and reasoning.

    def _start_text(self, event: Event) -> None:
        self._begin_step()
        self._seen.add(event["messageId"])
        kind = "text" if event["type"] == "TEXT_MESSAGE_START" else "reasoning"
        self._out.append(
            {"type": f"{kind}-start", "id": event["messageId"], **_metadata(_origin(event["messageId"], event))}
        )

    def _extend_text(self, event: Event) -> None:
        self._out.append({"type": "text-delta", "id": event["messageId"], "delta": event["delta"]})

    def _extend_reasoning(self, event: Event) -> None:
        self._out.append({"type": "reasoning-delta", "id": event["messageId"], "delta": event["delta"]})

    def _end_text(self, event: Event) -> None:
        kind = "text" if event["type"] == "TEXT_MESSAGE_END" else "reasoning"
        self._out.append({"type": f"{kind}-end", "id": event["messageId"]})

    def _sign(self, event: Event) -> None:
        entity, signed = event["entityId"], {"encryptedValue": event["encryptedValue"]}
        if event["subtype"] == "message":
            # Its part may have ended, or may still be open. An empty one with the same message id joins it.
            metadata = _metadata(_origin(entity, event) | signed)
            self._out += [
                {"type": "reasoning-start", "id": f"{entity}_signed", **metadata},
                {"type": "reasoning-end", "id": f"{entity}_signed"},
            ]
        elif (call := self._calls.get(entity)) and self._step.get(entity) == "input-available":
            call.known |= signed
            self._show_input(entity, call)

    # Calls.

    def _start_call(self, event: Event) -> None:
        self._begin_step()
        call_id, parent = event["toolCallId"], event.get("parentMessageId", event["toolCallId"])
        self._calls[call_id] = _Call(id=call_id, name=event["toolCallName"], known=_origin(parent, event))
        self._seen.add(parent)
        self._streaming.add(call_id)
        self._step[call_id] = "input-streaming"
        named = {"toolCallId": call_id, "toolName": event["toolCallName"], "providerExecuted": True}
        self._out.append({"type": "tool-input-start", **named, **_metadata(_origin(parent, event))})

    def _extend_call(self, event: Event) -> None:
        self._calls[event["toolCallId"]].arguments.append(event["delta"])
        self._out.append(
            {"type": "tool-input-delta", "toolCallId": event["toolCallId"], "inputTextDelta": event["delta"]}
        )

    def _end_call(self, event: Event) -> None:
        self._streaming.discard(event["toolCallId"])
        self._show_input(event["toolCallId"], self._calls[event["toolCallId"]])

    def _show_input(self, part_id: str, call: _Call, *, is_clients: bool = False) -> None:
        """Unless `providerExecuted`, the client runs the call."""
        self._step[part_id] = "input-available"
        named = {"toolCallId": part_id, "toolName": call.name, "providerExecuted": not is_clients}
        known = call.known | {"arguments": call.text} | ({"seal": call.seal} if call.seal else {})
        if part_id.startswith(CARD_PREFIX):
            known["for"] = call.id
        self._out.append({"type": "tool-input-available", **named, "input": parsed(call.text), **_metadata(known)})

    def _add_result(self, event: Event) -> None:
        call_id, content, status = event["toolCallId"], event["content"], event.get("metadata", {}).get(STATUS_KEY)
        self._step_is_over = True
        self._seen.add(event["messageId"])
        call = self._call(call_id)
        known: JsonObject = {"status": status} if status else {}
        if event["messageId"] != result_id(call_id):
            known["messageId"] = event["messageId"]  # LangGraph merges by id, and would keep the result twice.
        known |= {"content": content} if isinstance(content, str) else {"content": content, "parts": True}
        parts = [part for part in (call.has_part and call_id, call.card) if part] if call else []
        denied = self._denied.intersection(parts) if status == "denied" else ()
        if call_id not in parts or call_id in denied:
            self._out.append({"type": RESULT_PART, "id": call_id, "data": {"toolCallId": call_id, **known}})
        output = parsed(content) if isinstance(content, str) and content.startswith(("{", "[")) else content
        if output is content:
            del known["content"]
        known |= {"seal": call.seal} if call and call.seal else {}
        known |= {"arguments": call.text} if call and call.edited else {}
        for part_id in parts:
            chunk: Chunk = {"type": "tool-output-available", "output": output, **_metadata(known)}
            if part_id in denied:
                chunk = {"type": "tool-output-denied"}
            elif status and isinstance(content, str):
                chunk = {"type": "tool-output-error", "errorText": content, **_metadata(known)}
            self._out.append({**chunk, "toolCallId": part_id})
            self._step.pop(part_id, None)
            self._cards.discard(part_id)

    def _restate(self, event: Event) -> None:
        """A snapshot shows an edit, or brings a client up to date whose answer someone else had carried out."""
        messages = event["messages"]
        turn = messages[max((at + 1 for at, item in enumerate(messages) if item["role"] == "user"), default=0) :]
        for call_id, now in HistoryCalls(turn).by_id.items():
            if (call := self._call(call_id)) and call.text != now.arguments:
                call.arguments, call.edited = [now.arguments], True
                for part_id in self._step.keys() & {call_id, call.card or ""}:
                    self._show_input(part_id, call)
        for message in turn:
            if message["id"] not in self._seen and message.get("toolCallId") not in self._history.results:
                self._out = self.feed(_events_of(message))

    # What a UI message has no part for.

    def _change_state(self, event: Event) -> None:
        with suppress(PatchError):
            self._state = event["snapshot"] if "snapshot" in event else apply_patch(self._state, event["delta"])
            self._out.append({"type": STATE_PART, "id": "state", "data": self._state})

    def _report(self, event: Event) -> None:
        key, is_patch = event["messageId"], event["type"] == "ACTIVITY_DELTA"
        if key in self._activities and event.get("replace") is False:
            return
        with suppress(KeyError, PatchError):
            content = apply_patch(self._activities[key], event["patch"]) if is_patch else event["content"]
            self._activities[key] = content
            data = {"activityType": event["activityType"], "content": content}
            self._out.append({"type": "data-agui-activity", "id": key, "data": data})

    def _follow_subagent(self, event: Event) -> None:
        self._step_is_over = True
        self._out.append({"type": "data-agui-subagent", "data": event})

    def _pass_on(self, event: Event) -> None:
        data = {"name": event["name"], "value": event.get("value")}
        self._out.append({"type": "data-agui-custom", "data": data, "transient": True})

    # Endings.

    def _finish(self, event: Event) -> None:
        outcome = event.get("outcome", Outcome(type="success"))
        interrupts, pending = outcome.get("interrupts", []), outcome.get("pendingToolCallIds", [])
        if faults := [item["metadata"][ERROR_KEY] for item in interrupts if ERROR_KEY in item["metadata"]]:
            # A frontend tool that was handed over again would be run again, without end.
            self._ask([item for item in interrupts if _kind(item) != "client-tool-execution"])
            return self._fail({"type": "RUN_ERROR", "code": faults[0]["code"], "message": faults[0]["message"]})
        self._settle_cards()
        self._ask(interrupts)
        for call_id in pending:
            if call := self._call(call_id):
                self._show_input(call_id, call, is_clients=True)
        if not interrupts and not pending and self._step:
            self._begin_step(always=True)  # Or the client would send that step's answers and outputs again.
        if "result" in event:
            self._out.append({"type": "data-agui-output", "id": "output", "data": event["result"]})
        reason = "tool-calls" if interrupts or pending else "stop"
        self._out.append(
            {"type": "abort"} if outcome["type"] == "cancelled" else {"type": "finish", "finishReason": reason}
        )
        return None

    def _fail(self, event: Event) -> None:
        data = {"code": event.get("code"), "message": event["message"]}
        self._out += [{"type": "data-agui-error", "data": data, "transient": True}]
        self._out += [{"type": "error", "errorText": event["message"]}]

    def _settle_cards(self) -> None:
        """A card that no result has come for, such as a limit's, has done its job."""
        for part_id in self._cards:
            self._out.append({"type": "tool-output-available", "toolCallId": part_id, "output": "Answered."})
            self._step.pop(part_id, None)

    def _ask(self, interrupts: Sequence[Interrupt]) -> None:
        """A batch must fill the last step. If its calls' own parts do not, it gets a step of cards."""
        calls = [self._call(item["toolCallId"]) if "toolCallId" in item else None for item in interrupts]
        parts = [call and (call.card or item["toolCallId"]) for item, call in zip(interrupts, calls, strict=True)]
        open_parts = {part_id for part_id, state in self._step.items() if not state.startswith("output-")}
        if interrupts and not open_parts <= set(parts) <= self._step.keys():
            self._begin_step(always=True)
            parts = [CARD_PREFIX + secrets.token_hex(8) for _ in interrupts]
        for interrupt, call, part_id in zip(interrupts, calls, map(str, parts), strict=True):
            call = call or _Call(id="", name="agui_pause", known={})
            if _kind(interrupt) == "client-tool-execution":
                call.seal = interrupt["id"]
                self._show_input(part_id, call, is_clients=True)
                continue
            if part_id.startswith(CARD_PREFIX):
                self._show_input(part_id, call)
            shown = {key: value for key, value in interrupt.items() if key not in ("id", "metadata")}
            # Bindings repeat the seal.
            more = {key: value for key, value in interrupt["metadata"].items() if not key.lower().endswith("binding")}
            descriptor = {**shown, "kind": _kind(interrupt), "arguments": call.text, "metadata": more}
            asking = {"toolCallId": part_id, "approvalId": interrupt["id"], "approvalDescriptor": descriptor}
            self._out.append({"type": "tool-approval-request", **asking})


_HANDLERS: dict[str, Callable[[Translator, Event], None]] = {
    "RUN_STARTED": Translator._start,
    "RUN_FINISHED": Translator._finish,
    "RUN_ERROR": Translator._fail,
    "TEXT_MESSAGE_START": Translator._start_text,
    "TEXT_MESSAGE_CONTENT": Translator._extend_text,
    "TEXT_MESSAGE_END": Translator._end_text,
    "REASONING_MESSAGE_START": Translator._start_text,
    "REASONING_MESSAGE_CONTENT": Translator._extend_reasoning,
    "REASONING_MESSAGE_END": Translator._end_text,
    "REASONING_ENCRYPTED_VALUE": Translator._sign,
    "TOOL_CALL_START": Translator._start_call,
    "TOOL_CALL_ARGS": Translator._extend_call,
    "TOOL_CALL_END": Translator._end_call,
    "TOOL_CALL_RESULT": Translator._add_result,
    "MESSAGES_SNAPSHOT": Translator._restate,
    "STATE_SNAPSHOT": Translator._change_state,
    "STATE_DELTA": Translator._change_state,
    "ACTIVITY_SNAPSHOT": Translator._report,
    "ACTIVITY_DELTA": Translator._report,
    "CUSTOM": Translator._pass_on,
    **dict.fromkeys(("SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR"), Translator._follow_subagent),
}


def _kind(interrupt: Interrupt) -> str:
    return str(interrupt["metadata"][BINDING_KEY]["kind"])


def _origin(message_id: str, event: Event) -> JsonObject:
    return {"messageId": message_id} | ({"subagentRunId": event["subagentRunId"]} if "subagentRunId" in event else {})


def _metadata(known: JsonObject) -> Chunk:
    return {"providerMetadata": {"agui": known}}


def _events_of(message: Message) -> list[Event]:
    """The events that would have streamed a stored message."""
    role, named = message["role"], {"messageId": message["id"]}
    events: list[JsonObject] = []
    if role == "tool":
        status = message.get("metadata", {}).get(STATUS_KEY, "ok")
        return [cast(Event, result_event(message["toolCallId"], Settled(message["content"], status)) | named)]
    if role in ("assistant", "reasoning") and message.get("content"):
        kind = "TEXT_MESSAGE" if role == "assistant" else "REASONING_MESSAGE"
        events += [
            {"type": f"{kind}_{phase}", **named, "delta": message["content"]} for phase in ("START", "CONTENT", "END")
        ]
    if role == "reasoning" and "encryptedValue" in message:
        events.append(_signing("message", message["id"], message["encryptedValue"]))
    for call in message.get("toolCalls", ()):
        fields = {"toolCallId": call["id"], "toolCallName": call["function"]["name"], "parentMessageId": message["id"]}
        fields["delta"] = call["function"]["arguments"]
        events += [{"type": f"TOOL_CALL_{phase}", **fields} for phase in ("START", "ARGS", "END")]
        events += [_signing("tool-call", call["id"], call["encryptedValue"])] if "encryptedValue" in call else []
    owner = {"subagentRunId": message["subagentRunId"]} if "subagentRunId" in message else {}
    return [cast(Event, event | owner) for event in events]


def _signing(subtype: str, entity: str, value: str) -> JsonObject:
    return {"type": "REASONING_ENCRYPTED_VALUE", "subtype": subtype, "entityId": entity, "encryptedValue": value}


def split_last_turn(messages: Sequence[Message]) -> tuple[Sequence[Message], list[Event]]:
    """The history up to the last user's message, and the rest as events."""
    start = max((at + 1 for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    return messages[:start], [event for message in messages[start:] for event in _events_of(message)]


def ui_messages(messages: Sequence[Message], state: object, interrupts: Sequence[Interrupt]) -> list[JsonObject]:
    """A stored thread as the client would hold it, had it seen every reply."""
    shown: list[JsonObject] = []
    said: list[Message] = []
    groups = [
        (own, list(group))
        for own, group in groupby(messages, lambda item: item["role"] in ("user", "system", "developer"))
    ]
    if not groups or groups[-1][0]:
        groups.append((False, []))
    is_first = True
    for own, group in groups:
        if own:
            said = group
            shown += [
                {"id": item["id"], "role": "user" if item["role"] == "user" else "system", "parts": _said(item)}
                for item in group
            ]
            continue
        events: list[Event] = [
            {"type": "RUN_STARTED", "runId": ""},
            *(event for item in group for event in _events_of(item)),
        ]
        is_last = group is groups[-1][1] and bool(group or interrupts)
        # The first reply has the state too: the last may be missing, or be dropped by a regenerate or an edit.
        if state and (is_last or (group and is_first)):
            events.append({"type": "STATE_SNAPSHOT", "snapshot": state})
        is_first = False
        if is_last:
            events += [{"type": "RUN_FINISHED", "outcome": {"type": "interrupt", "interrupts": list(interrupts)}}]
        start, *chunks = Translator(said).feed(events)
        shown += [{"id": start["messageId"], "role": "assistant", "parts": _parts(chunks)}] if chunks else []
    return shown


def _said(message: Message) -> list[JsonObject]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else [_said_part(part) for part in content]


def _said_part(part: ContentPart) -> JsonObject:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    source, metadata = part["source"], part.get("metadata")
    media_type = source.get("mimeType", f"{part['type']}/*")
    url = f"data:{media_type};base64,{source['value']}" if source["type"] == "data" else source["value"]
    named = {"filename": metadata["filename"]} if isinstance(metadata, dict) and "filename" in metadata else {}
    return {"type": "file", "mediaType": media_type, "url": url, **named}


def _parts(chunks: Iterable[Chunk]) -> list[JsonObject]:
    """What the client makes of the chunks that a stored turn gives."""
    parts: list[JsonObject] = []
    by_id: dict[str, JsonObject] = {}
    for chunk in chunks:
        kind, metadata = chunk["type"], chunk.get("providerMetadata")
        if kind == "start-step":
            parts.append({"type": "step-start"})
        elif kind in ("text-start", "reasoning-start"):
            parts.append(
                {"type": kind.removesuffix("-start"), "text": "", "state": "done", "providerMetadata": metadata}
            )
        elif kind in ("text-delta", "reasoning-delta"):
            parts[-1]["text"] = chunk["delta"]
        elif kind.startswith("data-"):
            parts.append(chunk)
        elif kind == "tool-input-available":
            if chunk["toolCallId"] not in by_id:
                parts.append(by_id.setdefault(chunk["toolCallId"], {"type": f"tool-{chunk['toolName']}"}))
            kept = {name: chunk[name] for name in ("toolCallId", "input", "providerExecuted")}
            by_id[chunk["toolCallId"]] |= {**kept, "state": "input-available", "callProviderMetadata": metadata}
        elif kind == "tool-approval-request":
            approval = {"id": chunk["approvalId"], "descriptor": chunk["approvalDescriptor"]}
            by_id[chunk["toolCallId"]] |= {"state": "approval-requested", "approval": approval}
        elif kind.startswith("tool-output-"):
            kept = {name: chunk[name] for name in ("output", "errorText") if name in chunk}
            by_id[chunk["toolCallId"]] |= {
                **kept,
                "state": kind.removeprefix("tool-"),
                "resultProviderMetadata": metadata,
            }
    return parts
