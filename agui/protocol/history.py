"""A list of messages that can be found by id and changed cheaply, without touching the messages it began with."""

from collections.abc import Sequence
from functools import cached_property

from agui.protocol.wire import Message, ToolCall


class History:
    """Each message has a slot that never moves. A result that belongs further up is *seated* after another slot.

    Indexes are built when first needed, so a run that only appends text never looks at old tool calls.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self._given = messages
        self._seats: dict[int, int] = {}  # The slot of a seated result, and the slot that it follows.
        self._block_ends: dict[int, int] = {}
        self._private: set[int] = set()  # Slots whose message nobody else has seen.
        self._private_calls: dict[int, dict[str, ToolCall]] = {}

    @cached_property
    def slots(self) -> list[Message]:
        return list(self._given)

    @cached_property
    def _first_by_id(self) -> dict[str, int]:
        slots = self.slots
        return {slots[slot]["id"]: slot for slot in range(len(slots) - 1, -1, -1)}

    @cached_property
    def _callers(self) -> dict[str, list[int]]:
        callers: dict[str, list[int]] = {}
        for slot, message in enumerate(self.slots):
            if "toolCalls" in message:
                for call in message["toolCalls"]:
                    callers.setdefault(call["id"], []).append(slot)
        return callers

    @cached_property
    def _results(self) -> dict[str, list[int]]:
        results: dict[str, list[int]] = {}
        for slot, message in enumerate(self.slots):
            if message["role"] == "tool":
                results.setdefault(message["toolCallId"], []).append(slot)
        return results

    def find(self, message_id: str) -> int | None:
        return self._first_by_id.get(message_id)

    def find_caller(self, call_id: str) -> int | None:
        """The first message that makes this call."""
        callers = self._callers.get(call_id)
        return callers[0] if callers else None

    def find_result(self, message_id: str, call_id: str) -> int | None:
        if self.find(message_id) is None:
            return None
        matches = [slot for slot in self._results.get(call_id, ()) if self.slots[slot]["id"] == message_id]
        return min(matches, key=self._place, default=None)

    def append(self, message: Message, after: int | None = None) -> int:
        slot = len(self.slots)
        if after is not None:
            self._seats[slot] = after
        first = self._first_by_id.setdefault(message["id"], slot)
        if self._place(slot) < self._place(first):
            self._first_by_id[message["id"]] = slot
        if message["role"] == "tool":
            self._results.setdefault(message["toolCallId"], []).append(slot)
        for call in message.get("toolCalls", ()):
            self._callers.setdefault(call["id"], []).append(slot)
        self.slots.append(message)
        return slot

    def append_result(self, result: Message) -> int:
        """Puts a result after its call and that message's other results; at the end if nobody made the call."""
        caller = self._caller_awaiting(result["toolCallId"])
        if caller is None:
            return self.append(result)
        end = self._block_ends.get(caller, caller)
        for slot in range(end + 1, len(self.slots)):
            if self.slots[slot]["role"] not in ("tool", "activity"):
                break
            if slot not in self._seats:
                end = slot
        self._block_ends[caller] = end
        last = len(self.slots) - 1
        return self.append(result, after=None if end == last else end)

    def add_call(self, slot: int, call: ToolCall) -> None:
        self._calls_of(slot)[call["id"]] = call
        self._callers.setdefault(call["id"], []).append(slot)
        self.slots[slot]["toolCalls"].append(call)

    def replace(self, slot: int, message: Message) -> None:
        """Puts an activity message in the place of any other with its id."""
        old = self.slots[slot]
        for call in old.get("toolCalls", ()):
            self._callers[call["id"]].remove(slot)
        if old["role"] == "tool":
            self._results[old["toolCallId"]].remove(slot)
        self._private_calls.pop(slot, None)
        self.slots[slot] = message

    def writable(self, slot: int) -> Message:
        """The message in a slot, copied first if anyone else may hold it. Only its top level may be changed."""
        if slot not in self._private:
            self.slots[slot] = self.slots[slot].copy()
            self._private.add(slot)
        return self.slots[slot]

    def writable_call(self, call_id: str) -> ToolCall | None:
        slot = self.find_caller(call_id)
        return None if slot is None else self._calls_of(slot)[call_id]

    def export(self) -> list[Message]:
        """The messages in order. They do not change afterwards."""
        self._private.clear()
        self._private_calls.clear()
        if not self._seats:
            return self.slots.copy()
        return [self.slots[slot] for slot in sorted(range(len(self.slots)), key=self._place)]

    def _place(self, slot: int) -> tuple[int, int]:
        return self._seats.get(slot, slot), slot

    def _calls_of(self, slot: int) -> dict[str, ToolCall]:
        if slot not in self._private_calls:
            message = self.writable(slot)
            calls: list[ToolCall] = [
                {**call, "function": call["function"].copy()} for call in message.get("toolCalls", ())
            ]
            message["toolCalls"] = calls
            self._private_calls[slot] = {call["id"]: call for call in reversed(calls)}
        return self._private_calls[slot]

    def _caller_awaiting(self, call_id: str) -> int | None:
        """Where a call id was used more than once: the latest use that has no result, or else the latest."""
        callers = self._callers.get(call_id)
        if not callers or len(callers) == 1:
            return callers[0] if callers else None
        answered = False
        for slot in sorted({*callers, *self._results.get(call_id, ())}, key=self._place, reverse=True):
            is_result = self.slots[slot]["role"] == "tool"
            if not is_result and not answered:
                return slot
            answered = is_result
        return callers[-1]
