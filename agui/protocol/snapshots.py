"""What a MESSAGES_SNAPSHOT does to a client's history."""

from collections import defaultdict
from collections.abc import Sequence

from agui.protocol.wire import Event, Message

_CLIENT_METADATA_KEY = "@ag-ui/client"


def merge_snapshot(history: Sequence[Message], event: Event) -> list[Message]:
    """Replaces by id, appends what is new, and deletes what is left out unless the snapshot does not own its kind."""
    snapshot = event["messages"]
    by_id = {message["id"]: message for message in snapshot}
    roles = {message["role"] for message in snapshot}
    owned_activity = _owned_activity_types(event, "activity" in roles)

    def survives(message: Message) -> bool:
        if message["role"] == "activity":
            return owned_activity is not None and message["activityType"] not in owned_activity
        return message["role"] == "reasoning" and "reasoning" not in roles

    merged = [by_id.get(message["id"], message) for message in history if message["id"] in by_id or survives(message)]
    kept = {message["id"] for message in merged}
    merged += [message for message in snapshot if message["id"] not in kept]
    return _seat_results(merged) if "tool" in roles else merged


def _owned_activity_types(event: Event, has_activity: bool) -> set[str] | None:
    """The activity types that this snapshot speaks for. None means all."""
    declared = event.get("metadata", {}).get(_CLIENT_METADATA_KEY, {})
    if not isinstance(declared, dict):
        return set()
    types = declared.get("authoritativeActivityTypes", None if has_activity else [])
    if types is None:
        return None
    return set(types) if isinstance(types, list) and all(isinstance(name, str) for name in types) else set()


def _seat_results(messages: list[Message]) -> list[Message]:
    """Moves a result that is apart from its unanswered call to the end of that call's block of results."""
    moves = _find_stray_results(messages)
    if not moves:
        return messages
    owed: defaultdict[int, list[Message]] = defaultdict(list)
    for position in sorted(moves):
        owed[moves[position]].append(messages[position])
    seated: list[Message] = []
    due: list[Message] = []
    for position, message in enumerate(messages):
        if position in moves:
            continue
        if message["role"] not in ("tool", "activity", "reasoning"):
            _append_before_reasoning(seated, due)
            due = owed.get(position, [])
        seated.append(message)
    _append_before_reasoning(seated, due)
    return seated


def _find_stray_results(messages: list[Message]) -> dict[int, int]:
    """Maps the position of each result that must move to the position of the message that made its call."""
    times_called: defaultdict[str, int] = defaultdict(int)
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    late: list[int] = []
    early: list[int] = []
    speaker = -1
    for position, message in enumerate(messages):
        if message["role"] == "tool":
            callers = waiting[message["toolCallId"]]
            if message["toolCallId"] not in times_called:
                early.append(position)
            elif callers and callers[-1] == speaker:
                callers.pop()
            elif callers:
                late.append(position)
        elif message["role"] not in ("activity", "reasoning"):
            speaker = position
            for call in message.get("toolCalls", ()):
                times_called[call["id"]] += 1
                waiting[call["id"]].append(position)
    moves = {}
    for position in reversed(late):
        callers = waiting[messages[position]["toolCallId"]]
        while callers and callers[-1] > position:
            callers.pop()
        if callers:
            moves[position] = callers.pop()
    for position in early:
        call_id = messages[position]["toolCallId"]
        if times_called[call_id] == 1 and waiting[call_id]:
            moves[position] = waiting[call_id].pop()
    return moves


def _append_before_reasoning(seated: list[Message], results: list[Message]) -> None:
    """Trailing reasoning belongs to the next turn, so results go before it."""
    if not results:
        return
    seat = position = len(seated)
    while position and seated[position - 1]["role"] in ("activity", "reasoning"):
        position -= 1
        if seated[position]["role"] == "reasoning":
            seat = position
    seated[seat:seat] = results
