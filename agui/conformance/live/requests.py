"""Cases that need no pause: the response, streaming, and input that is malformed or unfamiliar."""

from agui.conformance.live.case import Case, Failed, Skipped, require_accepted
from agui.conformance.live.probe import Exchange, Probe, first_request, new_id
from agui.conformance.report import show
from agui.conformance.rules import CLIENTS, STANDARD_CLIENTS, TANSTACK
from agui.protocol import wire

_NOTICEABLE_WAIT = 0.25  # Seconds.
_NOTICEABLE_GAP = 0.01
_STREAMING_TRIES = 3


def _first_stream(probe: Probe) -> Exchange:
    """The ordinary run that every live check begins with."""
    exchange = probe.exchanges[0]
    if exchange.status != 200:
        raise Skipped("an ordinary run was refused")
    return exchange


async def run(probe: Probe) -> None:
    require_accepted(probe.exchanges[0])


async def content_type(probe: Probe) -> None:
    declared = _first_stream(probe).headers.get("content-type", "")
    if declared.partition(";")[0].strip().lower() != "text/event-stream":
        raise Failed(f"Content-Type {show(declared)}")


async def streaming(probe: Probe) -> None:
    exchange = _first_stream(probe)
    if "content-length" in exchange.headers:
        raise Failed("a Content-Length, so the whole run was known before any of it was sent")
    for attempt in range(_STREAMING_TRIES):  # A cold start looks like buffering, so a slow burst is tried again.
        if attempt:
            exchange = await probe.send(first_request(probe.options.prompt))
        if exchange.first_event_at is None:
            raise Skipped("no event arrived")
        if exchange.last_event_at - exchange.first_event_at > max(exchange.first_event_at / 10, _NOTICEABLE_GAP):
            return
        if exchange.first_event_at < _NOTICEABLE_WAIT:
            raise Skipped("the reply was too quick to tell; give a --prompt that takes longer")
    raise Failed(f"every event at once, after {exchange.first_event_at:.2f} s")


async def proxy_headers(probe: Probe) -> None:
    headers = _first_stream(probe).headers
    missing = []
    if not any(word in headers.get("cache-control", "").lower() for word in ("no-cache", "no-store")):
        missing.append("Cache-Control: no-cache")
    if headers.get("x-accel-buffering", "").lower() != "no":
        missing.append("X-Accel-Buffering: no")
    if missing:
        raise Failed(f"a response without {' or '.join(missing)}")


async def tanstack_run(probe: Probe) -> None:
    require_accepted(await probe.send(first_request(probe.options.prompt, "tanstack"), "tanstack"))


def _require_http_error(exchange: Exchange) -> str:
    if exchange.status is None or exchange.status < 400:
        raise Failed(exchange.ending)
    return f"HTTP {exchange.status}"


async def malformed_json(probe: Probe) -> str:
    _first_stream(probe)
    return _require_http_error(await probe.send({}, body=b'{"threadId": "check", "messages": ['))


async def malformed_field(probe: Probe) -> str:
    _first_stream(probe)
    return _require_http_error(await probe.send(first_request(probe.options.prompt) | {"messages": "not a list"}))


async def missing_field(probe: Probe) -> str:
    _first_stream(probe)
    request = first_request(probe.options.prompt)
    del request["threadId"]
    return _require_http_error(await probe.send(request))


async def _require_served(probe: Probe, request: wire.JsonObject) -> None:
    if not probe.exchanges[0].accepted:
        raise Skipped("an ordinary run failed")
    require_accepted(await probe.send(request))


async def optional_fields(probe: Probe) -> None:
    request = first_request(probe.options.prompt)
    await _require_served(probe, {name: request[name] for name in ("threadId", "runId", "messages")})


async def unknown_fields(probe: Probe) -> None:
    request = first_request(probe.options.prompt)
    request["addedLater"] = request["messages"][0]["addedLater"] = {"some": "value"}
    await _require_served(probe, request)


async def unknown_role(probe: Probe) -> None:
    request = first_request(probe.options.prompt)
    request["messages"].insert(0, {"id": new_id("message"), "role": "added-later", "content": "Skip this."})
    await _require_served(probe, request)


async def newer_version(probe: Probe) -> None:
    await _require_served(probe, first_request(probe.options.prompt) | {"protocolVersion": "1.99"})


async def null_fields(probe: Probe) -> None:
    nulls = dict.fromkeys(("parentRunId", "state", "forwardedProps", "resume"))
    await _require_served(probe, first_request(probe.options.prompt) | nulls)


CASES = [
    Case("run", "spec", "An ordinary request gets a run that finishes.", run, breaks=STANDARD_CLIENTS),
    Case("content-type", "spec", "The response is text/event-stream.", content_type),
    Case("malformed-json", "spec", "A body that is not JSON gets an HTTP error and no stream.", malformed_json),
    Case("malformed-field", "spec", "A field of the wrong type gets an HTTP error and no stream.", malformed_field),
    Case("missing-thread", "spec", "A body without threadId gets an HTTP error and no stream.", missing_field),
    Case("optional-fields", "spec", "A body with only threadId, runId and messages is served.", optional_fields),
    Case("unknown-fields", "spec", "Unknown fields in the body and in a message are ignored.", unknown_fields),
    Case("unknown-role", "spec", "A message with an unknown role is skipped.", unknown_role),
    Case("newer-version", "spec", "A client that declares a later 1.x is served.", newer_version),
    Case("streaming", "client", "Events arrive as they happen, not all at the end.", streaming, hurts=CLIENTS),
    Case("tanstack-run", "client", "A request in TanStack's form gets a run.", tanstack_run, breaks=(TANSTACK,)),
    Case("proxy-headers", "hardening", "Headers stop caches and nginx from holding events back.", proxy_headers),
    Case("null-fields", "hardening", "Nulls in optional fields, as older clients send, are accepted.", null_fields),
]
