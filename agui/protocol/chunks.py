"""Turns the `*_CHUNK` shorthand into start, content and end events."""

from typing import Literal, NamedTuple, cast

from agui.protocol.ordering import IdField, OrderError, Owner, describe_owner, quote
from agui.protocol.wire import Event, EventType, Readable


class _Family(NamedTuple):
    start: EventType
    content: EventType
    end: EventType
    id_field: IdField
    start_fields: tuple[Literal["role", "name", "toolCallName", "parentMessageId"], ...]
    """Set by the first chunk. A later chunk may repeat them, but not change them."""
    defaults: dict[str, str]


_FAMILIES = {
    "TEXT_MESSAGE_CHUNK": _Family(
        "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END",
        "messageId", ("role", "name"), {"role": "assistant"},
    ),
    "TOOL_CALL_CHUNK": _Family(
        "TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END",
        "toolCallId", ("toolCallName", "parentMessageId"), {},
    ),
    "REASONING_MESSAGE_CHUNK": _Family(
        "REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_END",
        "messageId", (), {"role": "reasoning"},
    ),
}  # fmt: skip
CHUNK_TYPES = frozenset(_FAMILIES)
_CLOSES_ALL = frozenset({"RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "MESSAGES_SNAPSHOT"})
_CLOSES_NONE = frozenset(
    {"RAW", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "REASONING_ENCRYPTED_VALUE", "SUBAGENT_STARTED"}
)


class _Item(NamedTuple):
    family: _Family
    start: Event
    address: dict[str, str]
    """The id and the owner's tag, which every event of the item carries."""


class ChunkExpander:
    """Each owner has at most one chunked item open. A new id, or most other events of that owner, closes it."""

    def __init__(self) -> None:
        self._open: dict[Owner, _Item] = {}
        self._owners: dict[tuple[str, str], Owner] = {}

    def feed(self, event: Event) -> list[Event]:
        """The events that stand for this one. Raises `OrderError`, unchanged, for a chunk that cannot be placed."""
        kind = event["type"]
        if kind in _FAMILIES:
            return self._expand(_FAMILIES[kind], event)
        if not self._open or kind in _CLOSES_NONE:
            return [event]
        if kind in _CLOSES_ALL:
            return [*self.end(), event]
        return [*self._close(event.get("subagentRunId")), event]

    def end(self) -> list[Event]:
        """Closes every open item."""
        return [event for owner in list(self._open) for event in self._close(owner)]

    def _close(self, owner: Owner) -> list[Event]:
        item = self._open.pop(owner, None)
        if item is None:
            return []
        del self._owners[item.family.start, item.address[item.family.id_field]]
        return [cast(Event, {"type": item.family.end, **item.address})]

    def _expand(self, family: _Family, chunk: Event) -> list[Event]:
        item_id = chunk.get(family.id_field)
        owner = self._find_owner(family, item_id, chunk)
        item = self._open.get(owner)
        events: list[Event] = []
        if item and item.family == family and item_id in (None, item.address[family.id_field]):
            for field in family.start_fields:
                if field in chunk and chunk[field] != item.start.get(field):
                    expected = quote(item.start[field]) if field in item.start else "absent"
                    raise OrderError("chunk-mismatch", f"{field} to stay {expected}", quote(chunk[field]))
        else:
            item = _start_item(family, chunk)
            events = [*self._close(owner), item.start]
            self._open[owner] = item
            self._owners[family.start, chunk[family.id_field]] = owner
        if "delta" in chunk or "rawEvent" in chunk or ("metadata" in chunk and not events):
            content = cast(Event, {"type": family.content, **item.address, "delta": chunk.get("delta", "")})
            for extra in ("metadata", "rawEvent"):
                if extra in chunk:
                    content[extra] = chunk[extra]
            events.append(content)
        return events

    def _find_owner(self, family: _Family, item_id: str | None, chunk: Event) -> Owner:
        tag: Owner = chunk.get("subagentRunId")
        if item_id is not None:
            owner = self._owners.get((family.start, item_id), tag)
            if tag is not None and tag != owner:
                expected = f"{quote(item_id)} to stay with {describe_owner(owner)}"
                raise OrderError("owner-mismatch", expected, f"{chunk['type']} from {describe_owner(tag)}")
            return owner
        if tag is not None or (None in self._open and self._open[None].family == family):
            return tag
        candidates = [owner for owner, item in self._open.items() if item.family == family]
        if len(candidates) > 1:
            expected = f"a {family.id_field} or a subagentRunId, as {len(candidates)} subagents have an item open"
            raise OrderError("chunk-ambiguous", expected, f"{chunk['type']} with neither")
        return candidates[0] if candidates else None


def _start_item(family: _Family, chunk: Readable) -> _Item:
    needed = (family.id_field, "toolCallName") if family.id_field == "toolCallId" else (family.id_field,)
    for field in needed:
        if field not in chunk:
            raise OrderError("chunk-start", f"{field} on the first chunk", f"{chunk['type']} without it")
    address = {field: chunk[field] for field in (family.id_field, "subagentRunId") if field in chunk}
    given = {field: chunk[field] for field in (*family.start_fields, "metadata") if field in chunk}
    return _Item(family, cast(Event, {"type": family.start, **address, **family.defaults, **given}), address)
