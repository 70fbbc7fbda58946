"""Lighter requests for a provider that refused one.

History is sent again on every run, so one part of it that is refused would otherwise fail the thread for good. Nothing
is read from the error's text. The least that could be at fault is left out first, so that only refused requests are
wasted, which providers do not charge for.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, combinations, islice, pairwise
from typing import TypeVar

from agui.models._failures import Failure
from agui.models._media import Media, read_media, text_part
from agui.models._shaping import Api
from agui.models.base import ModelMessage, ModelRequest

_MAX_LINK_SETS = 10
_MAX_SINGLE_FILES = 4
_RESULT_LEFT_OUT = "[This result was left out for a content filter. The call may have taken effect.]"

Reply = TypeVar("Reply")
_Place = tuple[int, int]


async def first_accepted(
    request: ModelRequest, api: Api, attempt: Callable[[ModelRequest, bool], Awaitable[Reply]]
) -> Reply:
    """The reply to the request, or to a lighter one. `attempt` is also told whether it is the first."""
    try:
        return await attempt(request, True)
    except Failure as failure:
        refusal = failure
    for lighter in _lighter(request, api, refusal):
        try:
            return await attempt(lighter, False)
        except Failure as failure:
            if failure.code != refusal.code or not failure.may_be_about_content:
                raise
    raise refusal


def _lighter(request: ModelRequest, api: Api, refusal: Failure) -> Iterator[ModelRequest]:
    if not refusal.may_be_about_content:
        return
    if refusal.code == "model-filtered":
        yield from _without_unanswered(request)
        return
    attached = {
        (row, column): media
        for row, message in enumerate(request.messages)
        if isinstance(message.get("content"), list)
        for column, part in enumerate(message["content"])
        if part.get("type") != "text" and api.takes(media := read_media(part))
    }
    for places in dict.fromkeys(map(frozenset, _suspects(attached))):
        if places:
            yield _with_notes(request, attached, places)
    unsigned = replace(request, messages=[_unsigned(message) for message in request.messages])
    if refusal.status < 500 and unsigned.messages != list(request.messages):
        yield unsigned
        if attached:
            yield _with_notes(unsigned, attached, attached)


def _without_unanswered(request: ModelRequest) -> Iterator[ModelRequest]:
    """A message or a result that the model never answered must not take the next message down too."""
    given = request.messages
    messages = [*(one for one, then in pairwise(given) if not one["role"] == then["role"] == "user"), *given[-1:]]
    if len(messages) < len(given):
        yield replace(request, messages=messages)
    noted: list[ModelMessage] = []
    follower = None
    for message in reversed(messages):
        follower = follower if message["role"] in ("tool", "system") else message["role"]
        noted.append(message.copy())
        if message["role"] == "tool" and follower == "user":
            noted[-1]["content"] = _RESULT_LEFT_OUT
    if noted[::-1] != messages:
        yield replace(request, messages=noted[::-1])


def _suspects(attached: dict[_Place, Media]) -> Iterator[Collection[_Place]]:
    """Links expire, the oldest first. A bad file is most likely the newest. A model may lack a whole kind."""
    links = [place for place, media in attached.items() if media.link]
    files = [place for place, media in attached.items() if not media.link]
    yield from islice(chain(combinations(links, 1), combinations(links, 2)), _MAX_LINK_SETS)
    yield links
    yield from islice(combinations(reversed(files), 1), _MAX_SINGLE_FILES)
    for kind in ("video", "audio", "document", "image"):
        yield [place for place, media in attached.items() if media.kind == kind]
    yield attached


def _with_notes(request: ModelRequest, attached: dict[_Place, Media], places: Collection[_Place]) -> ModelRequest:
    messages = list(request.messages)
    for row in {row for row, _ in places}:
        parts = [
            text_part(attached[row, column].as_text()) if (row, column) in places else part
            for column, part in enumerate(messages[row]["content"])
        ]
        messages[row] = {**messages[row], "content": parts}
    return replace(request, messages=messages)


def _unsigned(message: ModelMessage) -> ModelMessage:
    """A signature may be another account's or another model's, or a client may have damaged it."""
    message = message.copy()
    if message.pop("reasoningSignature", None):
        message.pop("reasoning", None)
    if "toolCalls" in message:
        calls = message["toolCalls"]
        message["toolCalls"] = [{"id": call["id"], "type": "function", "function": call["function"]} for call in calls]
    return message
