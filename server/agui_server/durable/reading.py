"""Reads the queries and small JSON bodies of the durable routes, and gives their refusals a status."""

import re
from collections.abc import Sequence
from typing import TypedDict

from starlette.requests import Request

from agui.durable.records import DurableError
from agui.protocol import codec
from agui.protocol.reading import MAX_ID_LENGTH, InputError, check_before_parsing
from agui.protocol.wire import JsonObject
from agui_server.bodies import read_body
from agui_server.errors import HttpError
from agui_server.replies import RETRY_SOON
from agui_server.settings import Settings

DEFAULT_PAGE = 50
MAX_PAGE = 200

_CURSOR = re.compile(r"\d{16}\.[\w-]{22}", re.ASCII)
_STATUSES = {
    403: ("not-approver",),
    404: ("unknown-run", "unknown-thread", "unknown-checkpoint", "unknown-interrupt"),
    409: ("run-exists", "thread-exists", "conflict", "stale", "cancelled"),
    410: ("run-expired", "run-erased", "expired"),
    429: ("over-capacity",),
    500: ("internal-error",),
    501: ("no-caller-loader",),
    503: ("store-unavailable", "tools-unavailable", "shutting-down"),
}


def as_http_error(error: DurableError) -> HttpError:
    status = next((status for status, codes in _STATUSES.items() if error.code in codes), 422)
    headers = RETRY_SOON if status in (429, 503) else None
    return HttpError(
        status, error.code, str(error), field=error.field, interrupt_id=error.interrupt_id, headers=headers
    )


def invalid(field: str, problem: str) -> HttpError:
    return HttpError(422, "invalid-input", f"{field} {problem}.", field=field)


def whole_number(field: str, text: str, least: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,15}", text) or int(text) < least:
        raise invalid(field, f"must be a whole number, {least} or more")
    return int(text)


def query(request: Request, name: str) -> str | None:
    """An empty value counts as not given."""
    return request.query_params.get(name) or None


class Paging(TypedDict):
    limit: int
    after: str


def paging(request: Request) -> Paging:
    limit, cursor = query(request, "limit"), query(request, "cursor")
    if cursor and not _CURSOR.fullmatch(cursor):
        raise invalid("cursor", "must be the nextCursor of an earlier page")
    return {"limit": min(whole_number("limit", limit, 1), MAX_PAGE) if limit else DEFAULT_PAGE, "after": cursor or ""}


def page(name: str, items: Sequence[object], cursor: str | None) -> JsonObject:
    return {name: items, **({"nextCursor": cursor} if cursor else {})}


async def read_object(request: Request, settings: Settings) -> JsonObject:
    """No body counts as an empty object."""
    try:
        data = await read_body(request, settings)
        check_before_parsing(data)
        body = codec.loads_exact(data or b"{}")
    except InputError as error:
        raise HttpError(400, "invalid-json", str(error)) from None
    except codec.JsonError as error:
        raise HttpError(400, "invalid-json", f"The request body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise HttpError(400, "invalid-json", "The request body must be a JSON object.")
    return body


def optional_id(body: JsonObject, field: str) -> str | None:
    return None if body.get(field) is None else required_id(body, field)


def required_id(body: JsonObject, field: str) -> str:
    value = body.get(field)
    if not isinstance(value, str) or not 0 < len(value) <= MAX_ID_LENGTH:
        raise invalid(field, f"must be text of 1 to {MAX_ID_LENGTH:,} characters")
    return value
