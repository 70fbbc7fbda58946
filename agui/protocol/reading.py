"""The edge: validates what comes from outside, and gives plain dicts in strict 1.0 wire form."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from agui.protocol import codec
from agui.protocol.base import WireModel
from agui.protocol.inputs import RunAgentInput
from agui.protocol.problems import complaint, format_path, locate
from agui.protocol.upgrade import is_from_a_later_version, upgrade_event, upgrade_message, upgrade_tool
from agui.protocol.wire import Event, JsonObject, Readable, RunInput

MAX_ID_LENGTH = 1024
"""Characters in a threadId, a runId or a parentRunId."""
MAX_MESSAGES = 200_000
MAX_CALLS = 25_000
"""Tool calls in the messages. No model's context holds as many, and each is work for every run."""
MAX_VALUES = 2_000_000
"""Fields and array items outside plain text messages. Within a limit on bytes alone, tiny values take seconds."""
MAX_ITEMS = 10_000
"""In each of `tools`, `context` and `resume`, and in the content of a message."""
MAX_RESUME_VALUES = 100_000
"""Fields and array items in `resume`, whose payloads are checked against schemas."""

_LISTS = ("messages", "tools", "context", "resume")
_FREE = ("state", "forwardedProps")
_PLAIN_ROLES = ("user", "assistant", "system", "developer", "reasoning")
_VALUES_PER_PLAIN_MESSAGE = 4
_DELTA_IDS = {
    "TEXT_MESSAGE_CONTENT": "messageId",
    "REASONING_MESSAGE_CONTENT": "messageId",
    "TOOL_CALL_ARGS": "toolCallId",
}
_VALIDATION_BATCH = 8
"""Bounds the errors that pydantic collects from a long list of bad items, and how long it holds the GIL."""

_Level = Sequence[Collection[Any]]


class InputError(ValueError):
    """A request that cannot be served. `path` names the field, such as `messages[2].content`; empty for the body."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path or 'The request body'} {problem}.")
        self.path = path


class EventError(ValueError):
    """Something that is not a well-formed event."""


class UnknownEvent(EventError):
    """An event whose type 1.0 does not have. A reader should skip it."""


def read_input(body: bytes | Readable) -> RunInput:
    """A RunAgentInput in wire form, without unknown fields, roles and parts. Raises `InputError`.

    `messages`, `tools`, `context` and `resume` are always lists. Numbers in `resume` keep their digits.
    Fields may be in snake_case, as the official Python SDK's models take them.
    """
    if isinstance(body, bytes):
        check_before_parsing(body)
    document = _parse(body, codec.loads_fast)
    _check_counts(document)
    others = _find_other_than_plain_text(_list_in(document, "messages"))
    # Plain text is most of a long history. It is valid as it stands, does not nest, and holds no numbers.
    rest = {**document, "messages": [document["messages"][position] for position in others]}
    _check_messages(rest["messages"])
    if any(map(_may_be_rounded, _levels_within_limits(rest))):
        document = _parse(body, codec.loads)
    if document.get("resume") and not isinstance(body, Mapping) and codec.needs_digits(document["resume"]):
        document = {**document, "resume": codec.exact_field(body, "resume")}  # An answer may be an amount of money.
    # What was just parsed is plain JSON that nobody else holds, so a field that may be anything needs no copy.
    free = {name: document[name] for name in _FREE if isinstance(body, bytes) and document.get(name) is not None}
    lists = [name for name in _LISTS if isinstance(document.get(name), list)]
    envelope = {name: value for name, value in document.items() if name not in lists and name not in free}
    request = _read_envelope({"messages": []} | envelope if "messages" in lists else envelope) | free
    request["messages"] = _read_messages(document["messages"], others)
    for name in ("tools", "context", "resume"):
        items = map(upgrade_tool, document[name]) if name == "tools" and name in lists else document.get(name)
        request[name] = _read_items(name, dict(enumerate(items or ()))) if name in lists else []
    return cast(RunInput, request)


def check_before_parsing(body: bytes) -> None:
    """Raise `InputError` for a body that cannot be within the limits. Parsed, 20 MB of brackets take a gigabyte."""
    if codec.has_more_values(body, MAX_VALUES + _VALUES_PER_PLAIN_MESSAGE * MAX_MESSAGES):
        raise _too_many_values()


def event_to_wire(event: object) -> Event:
    """A validated event in wire form, from one of our models, an `ag-ui-protocol` object or a dict.

    Unknown fields and nulls in optional fields are dropped. The result shares nothing that can change with `event`.
    Raises `EventError`.
    """
    if type(event) is dict and len(event) == 3 and type(kind := event.get("type")) is str:
        id_field = _DELTA_IDS.get(kind)
        if id_field and type(event.get(id_field)) is str and type(event.get("delta")) is str:
            return event.copy()  # type: ignore[return-value]  # A cast is a call, and this runs for every delta.
    try:
        wire = _validate_event(_as_dict(event))
        if any(not isinstance(value, str | int) for value in wire.values()):
            wire = codec.loads(codec.dumps(wire))  # Free-form fields may hold any Python object.
    except EventError:
        raise
    except (ValueError, TypeError) as error:
        raise EventError(f"The event cannot be written as JSON: {error}") from None
    return cast(Event, wire)


def _parse(body: bytes | Readable, load: Callable[[Any], Any]) -> Readable:
    try:
        document = load(body) if isinstance(body, bytes | bytearray | str) else body
    except codec.JsonError as error:
        raise InputError("", f"is not valid JSON: {error}") from None
    if not isinstance(document, Mapping):
        raise InputError("", "must be a JSON object")
    return document


def _list_in(document: Readable, name: str) -> list[Any]:
    """Anything but a list is left for the envelope's validation to name."""
    return items if isinstance(items := document.get(name), list) else []


def _find_other_than_plain_text(messages: list[Any]) -> list[int]:
    return [
        position
        for position, message in enumerate(messages)
        if not (
            type(message) is dict
            and len(message) == 3
            and type(message.get("content")) is str
            and type(message.get("id")) is str
            and message.get("role") in _PLAIN_ROLES
        )
    ]


def _check_counts(document: Readable) -> None:
    if len(_list_in(document, "messages")) > MAX_MESSAGES:
        raise InputError("messages", f"has more than the limit of {MAX_MESSAGES:,} messages")
    for name in ("tools", "context", "resume"):
        if len(_list_in(document, name)) > MAX_ITEMS:
            raise InputError(name, f"has more than the limit of {MAX_ITEMS:,} items")
    values = 0
    for level in islice(codec.levels(_list_in(document, "resume")), codec.MAX_DEPTH):
        if (values := values + sum(map(len, level))) > MAX_RESUME_VALUES:
            raise InputError("resume", f"has more than the limit of {MAX_RESUME_VALUES:,} fields and array items")


def _check_messages(messages: list[Any]) -> None:
    calls = 0
    for message in messages:
        if isinstance(message, dict):
            calls += len(_list_in(message, "toolCalls") or _list_in(message, "tool_calls"))
            if len(_list_in(message, "content")) > MAX_ITEMS:
                raise InputError("messages", f"has a message with more than the limit of {MAX_ITEMS:,} parts")
    if calls > MAX_CALLS:
        raise InputError("messages", f"has more than the limit of {MAX_CALLS:,} tool calls")


def _levels_within_limits(document: JsonObject) -> list[_Level]:
    values, levels = 0, []
    for depth, level in enumerate(codec.levels(document), 1):
        values += sum(map(len, level))
        if values > MAX_VALUES:
            raise _too_many_values()
        if depth > codec.MAX_DEPTH:
            known = [field.alias or name for name, field in RunAgentInput.model_fields.items()]
            path = next((name for name in known if codec.is_too_deep([document.get(name)])), "")
            raise InputError(path, f"is nested more than {codec.MAX_DEPTH} levels deep")
        levels.append(level)
    return levels


def _too_many_values() -> InputError:
    return InputError("", f"has more than the limit of {MAX_VALUES:,} fields and array items")


def _may_be_rounded(level: _Level) -> bool:
    """Whether there is a float so large that `loads_fast` may have made it from an integer."""
    return any(abs(value) >= 2**63 for value in chain.from_iterable(level) if type(value) is float)


def _read_envelope(document: JsonObject) -> JsonObject:
    try:
        request = RunAgentInput.model_validate(document).to_wire()
    except ValidationError as invalid:
        error = invalid.errors(include_url=False)[0]
        raise InputError(format_path(locate(error, document)), complaint(error)) from None
    for name in ("threadId", "runId", "parentRunId"):
        if len(request.get(name, "")) > MAX_ID_LENGTH:
            raise InputError(name, f"is longer than the limit of {MAX_ID_LENGTH:,} characters")
    return request


def _read_messages(sent: list[Any], others: list[int]) -> list[JsonObject]:
    known = {
        position: upgrade_message(sent[position]) for position in others if not is_from_a_later_version(sent[position])
    }
    messages = sent.copy()
    for position, message in zip(known, _read_items("messages", known), strict=True):
        messages[position] = message
    if len(known) < len(others):
        return [message for message in messages if not is_from_a_later_version(message)]
    return messages


def _read_items(field: str, by_position: dict[int, Any]) -> list[JsonObject]:
    items = list(by_position.values())
    read: list[JsonObject] = []
    for start in range(0, len(items), _VALIDATION_BATCH):
        batch = items[start : start + _VALIDATION_BATCH]
        try:
            models = _list_adapter(field).validate_python(batch)
        except ValidationError as invalid:
            error = invalid.errors(include_url=False)[0]
            offset, *inner = locate(error, batch)
            position = list(by_position)[start + int(offset)]
            raise InputError(format_path((field, position, *inner)), complaint(error)) from None
        read += [model.to_wire() for model in models]
    return read


@cache
def _list_adapter(field: str) -> TypeAdapter[list[WireModel]]:
    return TypeAdapter(RunAgentInput.model_fields[field].annotation)  # type: ignore[arg-type]


@cache
def _event_models() -> Mapping[str, type[WireModel]]:
    from agui.protocol.events import EVENT_MODELS  # A server whose sources emit wire dicts never needs these.

    return EVENT_MODELS


def _as_dict(event: object) -> JsonObject:
    if isinstance(event, WireModel):
        return event.to_wire()  # Validated again, since a field may have been assigned to.
    if isinstance(event, BaseModel):
        return event.model_dump(by_alias=True, warnings=False)
    if isinstance(event, Mapping):
        return dict(event)
    raise EventError(f"An event must be an event model or a dict, not {type(event).__name__}.")


def _validate_event(event: JsonObject) -> JsonObject:
    kind = event.get("type")
    kind = event["type"] = getattr(kind, "value", kind)
    if not isinstance(kind, str):
        raise EventError("An event needs a type, as a string.")
    model = _event_models().get(kind)
    if model is None:
        raise UnknownEvent(f"AG-UI 1.0 has no event of type {kind[:60]!r}.")
    event = upgrade_event(event)
    try:
        return model.model_validate(event, by_name=False).to_wire()
    except ValidationError as invalid:
        error = invalid.errors(include_url=False)[0]
        raise EventError(f"{kind}: {format_path(locate(error, event))} {complaint(error)}.") from None
