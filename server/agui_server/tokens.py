"""Bearer tokens of an identity provider, checked against the keys that it publishes."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from contextvars import Context
from typing import Any
from urllib.parse import urlsplit

import jwt

from agui._http import read_at_most
from agui.protocol import codec
from agui.runtime.run import Caller
from agui_server.browsers import is_loopback
from agui_server.errors import HttpError, SetupError
from agui_server.logs import log_event
from agui_server.replies import RETRY_SOON
from agui_server.settings import Settings

ALGORITHMS = frozenset({"EdDSA", *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512))})
"""None with a shared secret: a key set is public."""
FRESH_SECONDS = 300
OUTAGE_SECONDS = 24 * 3600
"""How long the last keys are used while the provider is down."""
UNKNOWN_KEY_SECONDS = 5
"""Anyone can make up a key id, so those cause at most one fetch in this time."""
RETRY_SECONDS = 1
FETCH_SECONDS = 5
LEEWAY_SECONDS = 5
MAX_KEY_SET_BYTES = 1 << 20

_FAULTS = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidAudienceError: "it is for another audience",
    jwt.InvalidIssuerError: "it is from another issuer",
    jwt.MissingRequiredClaimError: "it needs the claims sub, exp, iss and aud",
}


class Tokens:
    def __init__(self, settings: Settings) -> None:
        assert settings.jwt_jwks_url
        self._settings = settings
        self._keys = _KeySet(settings.jwt_jwks_url)

    async def caller(self, token: str) -> Caller:
        if not token:
            message = "This server needs a token, as Authorization: Bearer TOKEN"
            raise HttpError(401, "unauthorized", message, headers={"WWW-Authenticate": "Bearer"})
        try:
            claims = await self._claims(token)
        except (jwt.PyJWTError, RecursionError) as error:
            faults = (text for kind, text in _FAULTS.items() if isinstance(error, kind))
            raise _refused(next(faults, "it is not a well-formed JWT")) from None
        if not claims["sub"]:
            raise _refused("its sub is empty")
        return Caller(claims["sub"], roles=_roles(claims, self._settings.jwt_roles_claim))

    async def _claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if str(header.get("alg")) not in ALGORITHMS:
            raise _refused("it is not signed with a public-key algorithm")
        for key in await self._keys.named(header.get("kid")):
            with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                return jwt.decode(
                    token,
                    key,
                    algorithms=[key.algorithm_name],  # The key's, never the token's.
                    issuer=self._settings.jwt_issuer,
                    audience=self._settings.jwt_audience,
                    leeway=LEEWAY_SECONDS,
                    options={"require": ["sub", "exp", "iss", "aud"], "verify_iat": False},
                )
        raise _refused("no key of the identity provider signed it")


def _refused(why: str) -> HttpError:
    headers = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
    return HttpError(401, "unauthorized", f"The token was refused: {why}", headers=headers)


def _roles(claims: dict[str, Any], name: str) -> list[str]:
    """The claim with this very name, which may be a URL, or else the one at this path, as in realm_access.roles."""
    found: object = claims
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    if isinstance(found, str):
        return found.split() if name in ("scope", "scp") else [found]
    return [role for role in found if isinstance(role, str)] if isinstance(found, list) else []


class _KeySet:
    """Not PyJWT's own client, which would hold a thread for each request that waits for a slow provider."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self._is_local = is_loopback(address.hostname or "")
        if address.scheme != "https" and not self._is_local:
            raise SetupError("AGUI_JWT_JWKS_URL must be https, except on loopback: its keys say who anyone is")
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._failed_at = self._sought_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def named(self, key_id: str | None) -> list[jwt.PyJWK]:
        now, was_down = time.monotonic(), self._is_down()
        if was_down or now - self._fetched_at > FRESH_SECONDS:
            if now - self._failed_at > RETRY_SECONDS:
                self._refresh()
        elif not self._known(key_id) and now - self._sought_at > UNKNOWN_KEY_SECONDS:
            self._sought_at = now
            self._refresh()
        # Whoever has a known key waits neither for a provider that is down, nor for a stranger's fetch.
        can_go_on = self._known(key_id) and (was_down or now - self._fetched_at <= FRESH_SECONDS)
        if not can_go_on and (fetching := self._under_way()):
            await asyncio.shield(fetching)
        if not (keys := self._known(key_id)) and self._is_down():
            message = "The identity provider's keys could not be fetched, so the token cannot be checked"
            raise HttpError(503, "sign-in-unavailable", message, headers=RETRY_SOON)
        return keys

    def _known(self, key_id: str | None) -> list[jwt.PyJWK]:
        usable = time.monotonic() - self._fetched_at <= OUTAGE_SECONDS
        return [key for key in self._keys if usable and key_id in (None, key.key_id)]

    def _is_down(self) -> bool:
        return self._failed_at > self._fetched_at

    def _under_way(self) -> asyncio.Task[None] | None:
        task = self._fetching
        return task if task and not task.done() and task.get_loop() is asyncio.get_running_loop() else None

    def _refresh(self) -> None:
        self._fetching = self._under_way() or asyncio.create_task(self._fetch(), context=Context())

    async def _fetch(self) -> None:
        import aiohttp

        try:
            async with (
                asyncio.timeout(FETCH_SECONDS),
                aiohttp.ClientSession(trust_env=not self._is_local) as session,
                session.get(self._url, allow_redirects=False) as response,  # A redirect could lead to plain http.
            ):
                if response.status != 200:
                    raise ValueError(f"it answered HTTP {response.status}")
                self._keys = _signing_keys(await read_at_most(response, MAX_KEY_SET_BYTES))
            self._fetched_at = time.monotonic()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self._failed_at = time.monotonic()
            reason = str(error) or f"no answer in {FETCH_SECONDS} seconds"
            log_event(logging.WARNING, "AGUI_JWT_JWKS_URL could not be read", {"reason": reason})


def _signing_keys(body: bytes) -> list[jwt.PyJWK]:
    document = codec.loads(body)
    if not isinstance(document, dict) or not isinstance(document.get("keys"), list):
        raise ValueError('it is not a key set, {"keys": [...]}. Use the jwks_uri of the provider\'s configuration')
    keys = []
    for item in document["keys"]:
        if isinstance(item, dict) and item.get("use") in (None, "sig"):
            with suppress(
                jwt.PyJWTError, LookupError, TypeError, ValueError
            ):  # One odd key must not lock everyone out.
                keys.append(jwt.PyJWK(item))
    return [key for key in keys if key.algorithm_name in ALGORITHMS]
