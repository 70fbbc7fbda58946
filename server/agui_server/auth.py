"""Finds out who is calling."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from agui._calling import call_on
from agui.runtime.run import Caller
from agui_server.errors import HttpError, SetupError

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]


class Authenticator:
    """A listed API key names its caller. Any other request is for `authenticate` to judge."""

    def __init__(self, authenticate: Authenticate | None, api_keys: Mapping[str, str]) -> None:
        if authenticate is not None and not callable(authenticate):
            raise SetupError("authenticate must be a function from a request to a Caller or None")
        self._authenticate = authenticate
        self._callers = {_digest(key): Caller(caller) for key, caller in api_keys.items()}
        self.required = authenticate is not None or bool(api_keys)

    async def identify(self, request: Request) -> Caller:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        caller = self._callers.get(_digest(key.strip())) if scheme.lower() == "bearer" else None
        if caller is None and self._authenticate is not None:
            caller = await _ask(self._authenticate, request)
        if caller is None:
            needed = "valid credentials" if self._authenticate else "a valid API key, as Authorization: Bearer KEY"
            raise HttpError(401, "unauthorized", f"This server needs {needed}", headers={"WWW-Authenticate": "Bearer"})
        return caller


async def _ask(authenticate: Authenticate, request: Request) -> Caller | None:
    # The application's own pool, which bounds the threads that strangers can occupy.
    found = await call_on(run_in_threadpool, authenticate, request)
    if found is None or isinstance(found, Caller):
        return found
    raise TypeError(f"authenticate must return a Caller or None, not {type(found).__name__}")


def _digest(key: str) -> bytes:
    # Looking up a digest takes a time that says nothing about the key.
    return hashlib.sha256(key.encode()).digest()
