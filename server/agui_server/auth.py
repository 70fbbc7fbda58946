"""Finds out who is calling."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from agui._calling import call_on
from agui.runtime.run import Caller
from agui_server.errors import HttpError, SetupError
from agui_server.logs import logger
from agui_server.settings import Settings

if TYPE_CHECKING:
    from agui_server.tokens import Tokens

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]


class Authenticator:
    """A listed API key names its caller. Any other request is for the identity provider or `authenticate` to judge."""

    def __init__(self, authenticate: Authenticate | None, settings: Settings) -> None:
        if authenticate is not None and not callable(authenticate):
            raise SetupError("authenticate must be a function from a request to a Caller or None")
        self._authenticate = authenticate
        self._callers = {_digest(key): Caller(caller) for key, caller in (settings.api_keys or {}).items()}
        self._tokens = None
        if settings.jwt_jwks_url:
            if authenticate is not None:
                raise SetupError("AGUI_JWT_JWKS_URL and authenticate would both say who is calling. Give only one.")
            self._tokens = _tokens(settings)
        elif authenticate is None and settings.auditors and settings.auditors.roles:
            logger.warning("AGUI_AUDITORS names a role, but only AGUI_JWT_JWKS_URL or authenticate gives callers any.")
        self.required = bool(authenticate is not None or self._callers or self._tokens)

    async def identify(self, request: Request) -> Caller:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        caller = self._callers.get(_digest(key.strip())) if scheme.lower() == "bearer" else None
        if caller is None and self._tokens:
            return await self._tokens.caller(key.strip() if scheme.lower() == "bearer" else "")
        if caller is None and self._authenticate is not None:
            caller = await _ask(self._authenticate, request)
        if caller is None:
            needed = "valid credentials" if self._authenticate else "a valid API key, as Authorization: Bearer KEY"
            raise HttpError(401, "unauthorized", f"This server needs {needed}", headers={"WWW-Authenticate": "Bearer"})
        return caller


def _tokens(settings: Settings) -> "Tokens":
    try:
        from agui_server.tokens import Tokens
    except ImportError as error:
        raise SetupError("AGUI_JWT_JWKS_URL needs PyJWT: pip install 'agui-server[jwt]'") from error
    return Tokens(settings)


async def _ask(authenticate: Authenticate, request: Request) -> Caller | None:
    # The application's own pool, which bounds the threads that strangers can occupy.
    found = await call_on(run_in_threadpool, authenticate, request)
    if found is None or isinstance(found, Caller):
        return found
    raise TypeError(f"authenticate must return a Caller or None, not {type(found).__name__}")


def _digest(key: str) -> bytes:
    # Looking up a digest takes a time that says nothing about the key.
    return hashlib.sha256(key.encode()).digest()
