"""The wire of the reference client, CopilotKit and assistant-ui.

Of these, assistant-ui sets the terms for messages. It pours a run into one message, which takes the first id that it
sees, and starts another only when text starts. It hangs a pause on the message that it is filling, but looks for it on
the last one. An empty text message is how the server steers it; the other clients show nothing for one.
"""

import secrets
from collections.abc import Callable, Sequence

from agui.dialects.wire import Presenter, Wire
from agui.interrupts.hashing import digest
from agui.interrupts.refusal import INCOMPLETE, Refusal
from agui.protocol.wire import Event, Message, RunInput

HOLDER_PREFIX = "agui_holder_"
"""Starts the id of an empty message that gives assistant-ui somewhere to put what is not the root model's."""

_CONCEALED = "agui_approve_"
_GROUPING = frozenset({"TEXT_MESSAGE_START", "TOOL_CALL_START", "TOOL_CALL_RESULT", "SUBAGENT_STARTED"})


def real_name(shown: str) -> str:
    """The tool that a call is to. A thread may change clients, so every wire's history can hold concealed calls."""
    return shown.removeprefix(_CONCEALED)


def handed_over_id(call_id: str) -> str:
    """The id under which a concealed call is made again, once the client may run it."""
    return f"call_{digest('hand over', call_id)}"


class StandardWire(Wire):
    name = "standard"

    def read(self, messages: list[Message]) -> list[Message]:
        """The history without holders and the text that they caught. Calls stay, since their results do."""
        kept = []
        for message in messages:
            if not message["id"].startswith(HOLDER_PREFIX) or message["role"] != "assistant":
                kept.append(message)
            elif message.get("toolCalls"):
                kept.append(message.copy())
                kept[-1].pop("content", None)
        return kept

    def conceal(self, tool: str) -> str:
        return _CONCEALED + tool

    def runs_on_sight(self, name: str) -> bool:
        return not name.startswith(_CONCEALED)

    def presenter(self) -> Presenter:
        return _StandardPresenter()

    def failed_resume(
        self, error: Event, cancelled: Event, refusals: Sequence[Refusal], request: RunInput, paused_run: str
    ) -> list[Event]:
        if self.keeps_refused_pauses or error["code"] == INCOMPLETE:
            return [error]
        # Only RUN_FINISHED clears these clients' pending interrupts; without it no later message can be sent.
        error.pop("usage", None)
        return [cancelled, error]


class _StandardPresenter(Presenter):
    def __init__(self) -> None:
        self._filling: str | None = None
        self._started: set[str] = set()
        self._open_calls: set[str] = set()
        self._delegated = False

    def adapt(self, events: list[Event]) -> list[Event]:
        shown: list[Event] = []
        for event in events:
            if event["type"] in _GROUPING:
                shown += self._present(event)
            else:
                shown.append(event)
        return shown

    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        # assistant-ui would list a subagent's messages as the root's, after the one with the pause.
        events = [] if in_subagent or self._delegated else snapshot()
        if not events:
            return []
        if self._filling is None:
            # A snapshot deletes assistant-ui's message until it has an id. Elsewhere it deletes the holder.
            return [*_holder(), *events]
        last = next((item["id"] for item in reversed(events[0]["messages"]) if item["role"] == "assistant"), None)
        return events if last == self._filling else []

    def _present(self, event: Event) -> list[Event]:
        kind = event["type"]
        if kind == "SUBAGENT_STARTED":
            self._delegated = True
            # A subagent whose call came in an earlier run cannot be nested, so its text would join the root's next.
            if self._filling is None and "parentToolCallId" in event:
                holder = _holder()
                self._filling = holder[0]["messageId"]
                return [*holder, event]
        elif kind == "TOOL_CALL_RESULT":
            self._open_calls.discard(event["toolCallId"])
        elif "subagentRunId" not in event:
            if kind == "TEXT_MESSAGE_START":
                self._fill(event["messageId"])
            elif kind == "TOOL_CALL_START":
                return self._present_call(event)
        return [event]

    def _present_call(self, event: Event) -> list[Event]:
        parent = event.get("parentMessageId")
        # Calls that may pause together stay in one message, or they lose the built-in approval.
        is_next_step = parent not in self._started and not self._open_calls
        self._open_calls.add(event["toolCallId"])
        if self._filling is None:
            # Other clients name a call's own message after the call; assistant-ui has to be told.
            parent = parent or event["toolCallId"]
            self._fill(parent)
            return [{**event, "parentMessageId": parent}]
        if parent is not None and is_next_step:
            self._fill(parent)
            return [*_empty_message(parent), event]
        return [event]

    def _fill(self, message_id: str) -> None:
        self._filling = message_id
        self._started.add(message_id)


def _holder() -> list[Event]:
    return _empty_message(HOLDER_PREFIX + secrets.token_hex(12))


def _empty_message(message_id: str) -> list[Event]:
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": message_id, "role": "assistant"},
        {"type": "TEXT_MESSAGE_END", "messageId": message_id},
    ]
