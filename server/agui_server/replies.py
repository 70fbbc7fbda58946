"""JSON responses, and the one shape of every error."""

import logging
from collections.abc import Mapping
from http.client import responses
from typing import Literal, NotRequired

from starlette.exceptions import HTTPException
from starlette.responses import Response
from typing_extensions import TypedDict

from agui.protocol import codec
from agui.stores import StoreError
from agui_server.errors import HttpError
from agui_server.logs import log_event

RETRY_SOON = {"Retry-After": "1"}


class Health(TypedDict):
    status: Literal["ok"]


class Problem(TypedDict):
    code: str
    message: str
    field: NotRequired[str]
    interruptId: NotRequired[str]


class Error(TypedDict):
    error: Problem


def json_reply(value: Mapping[str, object], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    fixed = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(codec.dumps(value), status, {**fixed, **(headers or {})}, media_type="application/json")


def error_reply(cause: Exception) -> Response:
    """The answer to any exception. An unexpected one is logged, and the client learns nothing of it."""
    error = _as_http_error(cause)
    if error.status == 500:
        log_event(logging.ERROR, "request failed", {"status": error.status, "code": error.code}, error=cause)
    elif isinstance(cause, StoreError):
        log_event(logging.WARNING, "store unavailable", {"reason": str(cause)})
    elif error.status >= 400:
        log_event(logging.INFO, "request refused", {"status": error.status, "code": error.code})
    body = Problem(code=error.code, message=str(error))
    if error.field:
        body["field"] = error.field
    if error.interrupt_id:
        body["interruptId"] = error.interrupt_id
    return json_reply(Error(error=body), error.status, error.headers)


def _as_http_error(cause: Exception) -> HttpError:
    if isinstance(cause, HttpError):
        return cause
    if isinstance(cause, HTTPException):
        code = responses.get(cause.status_code, "error").lower().replace(" ", "-")
        detail: object = cause.detail  # FastAPI allows any JSON
        message = detail if isinstance(detail, str) else codec.dumps_text(detail)
        return HttpError(cause.status_code, code, message, headers=cause.headers)
    if isinstance(cause, StoreError):
        return HttpError(503, "store-unavailable", "The store is not available", headers=RETRY_SOON)
    return HttpError(500, "internal-error", "The server failed; its log says why")
