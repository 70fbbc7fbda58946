"""Reads a request body within the limits on its type, size and speed."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from agui.protocol.reading import InputError, read_input
from agui.protocol.wire import RunInput
from agui_server.browsers import is_json, media_type
from agui_server.errors import HttpError
from agui_server.settings import Settings

T = TypeVar("T")

MIN_BYTES_PER_SECOND = 1024
LARGE_BYTES = 512 * 1024

# `curl -d` sends the second unless told otherwise. A form of that type cannot hold JSON, unlike one of text/plain.
_UNLABELLED = ("", "application/x-www-form-urlencoded")


async def read_run_input(request: Request, settings: Settings) -> RunInput:
    try:
        return await read_with(read_input, request, settings)
    except InputError as error:
        raise bad_input(error) from None


async def read_with(read: Callable[[bytes], T], request: Request, settings: Settings) -> T:
    """A large body is read on a thread, with which the event loop takes turns."""
    body = await read_body(request, settings)
    if len(body) < LARGE_BYTES:
        return read(body)
    return await asyncio.get_running_loop().run_in_executor(_readers(os.getpid()), read, body)


@cache
def _readers(process: int) -> ThreadPoolExecutor:
    """Few, since each takes turns from the loop. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(2, thread_name_prefix="agui-body")


def bad_input(error: InputError) -> HttpError:
    status, code = (422, "invalid-input") if error.path else (400, "invalid-json")
    return HttpError(status, code, str(error), field=error.path)


async def read_body(request: Request, settings: Settings) -> bytes:
    """The bytes of a JSON body. They are not kept on the request, which lives as long as its stream."""
    kind = media_type(request)
    if not is_json(kind) and kind not in _UNLABELLED:
        raise HttpError(415, "unsupported-media-type", "Send JSON, with Content-Type: application/json")
    if request.headers.get("content-encoding", "").lower() not in ("", "identity"):
        raise HttpError(415, "unsupported-media-type", "Send the body uncompressed, with no Content-Encoding")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > settings.max_body_bytes:
        raise _too_large(settings)
    try:
        return await _receive(request, settings)
    except ClientDisconnect:
        raise HttpError(400, "incomplete-body", "The connection closed before the body was complete") from None
    except TimeoutError:
        message = f"The body arrived too slowly; the limit is {settings.client_timeout:g} s (AGUI_CLIENT_TIMEOUT)"
        raise HttpError(408, "request-timeout", message, headers={"Connection": "close"}) from None


async def _receive(request: Request, settings: Settings) -> bytes:
    now = asyncio.get_running_loop().time
    body = bytearray()
    deadline = now() + settings.client_timeout
    async with asyncio.timeout_at(deadline) as timeout:
        async for chunk in request.stream():
            if len(body) + len(chunk) > settings.max_body_bytes:
                raise _too_large(settings)
            if body and chunk:
                # Progress earns time, so a large upload on a slow link gets through and a trickle does not.
                deadline = min(deadline + len(chunk) / MIN_BYTES_PER_SECOND, now() + settings.client_timeout)
                timeout.reschedule(deadline)
            body += chunk
    return bytes(body)


def _too_large(settings: Settings) -> HttpError:
    message = f"The body is larger than the limit of {settings.max_body_bytes} bytes (AGUI_MAX_BODY_BYTES)"
    return HttpError(413, "body-too-large", message)
