"""Attachments that an upstream's model refuses. History is sent on every run, so one would fail the thread for good."""

from collections.abc import Collection, Iterator, Sequence

from agui.models._media import as_parts, joined, read_media, text_part
from agui.protocol.wire import ContentPart, Message
from agui.proxy.notes import digest

_MAX_SINGLE_TRIES = 3


def suspects(messages: Sequence[Message], refused: Collection[str]) -> list[list[str]]:
    """Sets of attachments to try without, the smallest first.

    Nothing tells a refusal from an outage, so there are none until a message has failed and another has followed it.
    """
    replies = (at for at, one in enumerate(messages) if one["role"] == "assistant" and _says_something(one))
    last_reply = max(replies, default=-1)
    if not any(message["role"] in ("user", "tool") for message in messages[last_reply + 1 : -1]):
        return []
    if messages[-1]["role"] != "user":
        return []
    earlier = [item for item in _attached(messages[:-1]) if item[1] not in refused]
    unanswered = [mark for at, mark, _ in earlier if at > last_reply]
    links = [mark for _, mark, part in earlier if read_media(part).link]
    tries = [[mark] for mark in unanswered[:_MAX_SINGLE_TRIES]] + [unanswered, links, [mark for _, mark, _ in earlier]]
    return [list(marks) for marks in dict.fromkeys(map(tuple, tries)) if marks]


def with_notes(messages: list[Message], refused: Collection[str]) -> list[Message]:
    if not refused:
        return messages
    messages = list(messages)
    for at in {at for at, mark, _ in _attached(messages) if mark in refused}:
        message = messages[at]
        parts = [
            text_part(read_media(part).as_text()) if "source" in part and _mark(message, part) in refused else part
            for part in as_parts(message["content"])
        ]
        messages[at] = {**message, "content": joined(parts)}
    return messages


def _attached(messages: Sequence[Message]) -> Iterator[tuple[int, str, ContentPart]]:
    for at, message in enumerate(messages):
        if isinstance(content := message.get("content"), list):
            yield from ((at, _mark(message, part), part) for part in content if "source" in part)


def _mark(message: Message, part: ContentPart) -> str:
    """The same file in a later message is tried anew. Not every client keeps a result's own id."""
    return digest(message.get("toolCallId", message["id"]), part["source"]["value"])


def _says_something(message: Message) -> bool:
    return bool(message.get("content") or message.get("toolCalls"))
