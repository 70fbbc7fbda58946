"""The entry points: check a stream, check a server, or assert either in a test."""

import asyncio
import difflib
import os
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, Unpack

from pydantic import BaseModel

from agui.conformance.live.probe import LiveOptions
from agui.conformance.live.suite import CASES, run_suite
from agui.conformance.live.transports import AsgiApp, HttpTransport, open_app
from agui.conformance.output import as_text
from agui.conformance.recordings import read_recording
from agui.conformance.report import CheckError, Interrupted, Report, Selection
from agui.conformance.rules import RULES
from agui.conformance.stream import StreamChecker
from agui.protocol import codec, wire
from agui.protocol.reading import InputError, read_input

Stream = bytes | str | os.PathLike[str] | Iterable[object]
Request = bytes | str | Mapping[str, Any] | BaseModel


class ServerOptions(TypedDict, total=False):
    """Each but `path` is the flag of `agui check` with that name."""

    path: str
    prompt: str
    pause_prompt: str
    batch_prompt: str
    approve: bool
    approve_payload: object
    deny_payload: object
    headers: Mapping[str, str]
    timeout: float


def check_stream(
    stream: Stream,
    *,
    request: Request | None = None,
    strict: bool = False,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Report:
    """Checks SSE or JSON Lines (as bytes, text, a `Path` or an iterable of pieces), or an iterable of events.

    With the `request` that the stream answers, ids, results and patches are also checked against its history and state.
    """
    if isinstance(stream, os.PathLike):
        with open(stream, "rb") as file:
            return check_stream(read_recording(file), request=request, strict=strict, only=only, ignore=ignore)
    report = _new_report(strict, only, ignore, known=RULES)
    checker = StreamChecker(report, None if request is None else _read_request(request))
    try:
        for piece in [stream] if isinstance(stream, bytes | str) else stream:
            if isinstance(piece, bytes | str):
                checker.feed(piece if isinstance(piece, bytes) else piece.encode(errors="backslashreplace"))
            else:
                checker.feed_json(_as_json(piece))
            if checker.gave_up:
                break
    except KeyboardInterrupt:
        raise Interrupted(report) from None
    checker.end()
    return report


async def check_server(
    target: str | AsgiApp,
    *,
    strict: bool = False,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
    **options: Unpack[ServerOptions],
) -> Report:
    """Runs the live cases against a URL or an ASGI app. Raises `CheckError` if there is no agent to talk to."""
    report = _new_report(strict, only, ignore, known=[*RULES, *CASES])
    settings: dict[str, Any] = dict(options)
    path = settings.pop("path", None)
    live = LiveOptions(**settings)
    if live.pause_prompt is None and (live.approve or live.batch_prompt):
        raise CheckError("approving and batches need a pause prompt")
    if isinstance(target, str):
        await run_suite(HttpTransport(target.rstrip("/") + path if path else target, live.timeout), live, report)
    else:
        async with open_app(target, path, live.headers) as transport:
            await run_suite(transport, live, report)
    return report


def assert_conformant(
    target: Stream | AsgiApp,
    *,
    request: Request | None = None,
    strict: bool = False,
    ignore: Collection[str] = (),
    **options: Unpack[ServerOptions],
) -> Report:
    """Fails, with the report as its message, unless a stream, an ASGI app or a URL conforms to AG-UI 1.0.

    It blocks, in async tests too. An app runs with its lifespan, on an event loop of its own.
    """
    __tracebackhide__ = True
    if callable(target) or (isinstance(target, str) and is_url(target)):
        if request is not None:
            raise TypeError("request= is for a stream; a server is sent the check's own requests")
        with ThreadPoolExecutor(1) as thread:
            report = thread.submit(asyncio.run, check_server(target, strict=strict, ignore=ignore, **options)).result()
    elif options:
        raise TypeError(f"{', '.join(options)}: only for an app or a URL, not a stream")
    else:
        report = check_stream(target, request=request, strict=strict, ignore=ignore)
    if not report.ok:
        raise AssertionError(f"Not conformant to AG-UI 1.0:\n{as_text(report)}")
    return report


def is_url(target: str) -> bool:
    return target[:8].lower().startswith(("http://", "https://"))


def _new_report(strict: bool, only: Collection[str], ignore: Collection[str], known: Collection[str]) -> Report:
    only, ignore = ([names] if isinstance(names, str) else list(names) for names in (only, ignore))
    for name in (*only, *ignore):
        if name in CASES and name not in known:
            raise CheckError(f"{name!r} is a live case, so it needs a server")
        if name not in known:
            hint = "".join(f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, known, n=1))
            raise CheckError(f"there is no rule or case {name!r}{hint}")
    return Report(strict=strict, selection=Selection(only, ignore))


def _read_request(request: Request) -> wire.RunInput:
    try:
        return read_input(request.encode(errors="backslashreplace") if isinstance(request, str) else _as_json(request))
    except InputError as error:
        raise CheckError(f"the request is not a RunAgentInput: {error}") from None


def _as_json(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    return codec.dumps(value.model_dump(by_alias=True) if isinstance(value, BaseModel) else value)
