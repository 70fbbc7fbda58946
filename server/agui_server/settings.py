"""Reads and checks the settings. Each comes from an argument, else its AGUI_* variable, else its default."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from agui._settings import (
    DurableSettings,
    as_flag,
    as_items,
    as_one_of,
    as_seconds,
    as_text,
    as_texts,
    as_url,
    setting,
    variable,
)
from agui.stores import Store, open_store
from agui_server.errors import SetupError
from agui_server.logs import logger

MIN_KEY_CHARACTERS = 32
DIALECTS = ("auto", "standard", "tanstack")


# The messages below never repeat a value that could be a secret.


def _count(value: object) -> int:
    digits = str(value).replace("_", "")
    if not digits.isdecimal() or int(digits) < 1:
        raise ValueError(f"must be a whole number above 0, not {value!r}")
    return int(digits)


def _secret(value: str | Iterable[str]) -> tuple[str, ...]:
    keys = as_items(value)
    if not keys or any(len(key) < MIN_KEY_CHARACTERS for key in keys):
        raise ValueError(
            f"needs keys of at least {MIN_KEY_CHARACTERS} characters, separated by commas. "
            "Make one with: openssl rand -hex 32"
        )
    return tuple(keys)


def _store(value: object) -> Store:
    if isinstance(value, Store):
        return value
    if not isinstance(value, str):
        raise ValueError("must be a URL or a Store")
    try:
        return open_store(value)
    except (ValueError, ImportError) as error:
        raise ValueError(f"is not usable: {error}") from None


def _api_keys(value: str | Iterable[str] | Mapping[str, str]) -> dict[str, str]:
    pairs = (
        list(value.items()) if isinstance(value, Mapping) else [item.partition(":")[::2] for item in as_items(value)]
    )
    if not pairs:
        raise ValueError("holds no key; leave it out for an open server")
    callers: dict[str, str] = {}
    for position, (caller, key) in enumerate(pairs, 1):
        caller = str(caller).strip()
        if not caller or not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key.strip()):
            raise ValueError(f"must be caller:key,caller:key, with keys of visible ASCII; entry {position} is not")
        if callers.setdefault(key.strip(), caller) != caller:
            raise ValueError(f"gives one key to two callers, at entry {position}")
    return callers


def _origins(value: str | Iterable[str]) -> tuple[str, ...]:
    origins = as_items(value)
    if "*" in origins:
        if len(origins) > 1:
            raise ValueError("cannot mix * with other origins: listed origins may send credentials, and * may not")
        return ("*",)
    return tuple(map(_origin, origins))


def _origin(text: str) -> str:
    """The origin as a browser would send it."""
    match = re.fullmatch(r"([a-z][a-z0-9+.-]*)://([^/?#@*\s]+)/?", text.lower())
    if not match:
        raise ValueError(f"must list origins such as https://app.example.com, with no path or wildcard, not {text!r}")
    scheme, authority = match.groups()
    return f"{scheme}://{authority.removesuffix({'http': ':80', 'https': ':443'}.get(scheme, ''))}"


def _hosts(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(urlsplit(host if "//" in host else f"//{host}").hostname or host for host in as_items(value))


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings(DurableSettings):
    secret: tuple[str, ...] | None = setting(_secret, None, secret=True)
    store: Store | None = setting(_store, None)  # noqa: RUF009
    api_keys: dict[str, str] | None = setting(_api_keys, None, secret=True)  # noqa: RUF009
    """From each key to its caller's id."""
    jwt_jwks_url: str | None = setting(as_url, None)
    jwt_issuer: str | None = setting(as_text, None)
    jwt_audience: tuple[str, ...] | None = setting(as_texts, None)
    jwt_roles_claim: str = setting(as_text, "roles")
    dialect: str = setting(as_one_of(*DIALECTS), "auto")
    snapshots: bool = setting(as_flag, True)
    playground: bool = setting(as_flag, False)
    cors_origins: tuple[str, ...] = setting(_origins, ())
    allowed_hosts: tuple[str, ...] = setting(_hosts, ())
    max_body_bytes: int = setting(_count, 20 * 1024 * 1024)
    max_runs: int = setting(_count, 10_000)
    max_runs_per_caller: int | None = setting(_count, None)
    sync_hooks: str = setting(as_one_of("loop", "thread"), "loop")
    keep_alive: float = setting(as_seconds, 15.0)
    client_timeout: float = setting(as_seconds, 30.0)
    shutdown_grace: float = setting(as_seconds, 25.0)

    NEEDS: ClassVar[Mapping[str, Sequence[str]]] = {
        **DurableSettings.NEEDS,
        "jwt_jwks_url": ["jwt_issuer", "jwt_audience"],
        "jwt_issuer": ["jwt_jwks_url"],
        "jwt_audience": ["jwt_jwks_url"],
        "jwt_roles_claim": ["jwt_jwks_url"],
    }


def read_settings(**arguments: object) -> Settings:
    _warn_of_misspelt_variables()
    try:
        return Settings.read(arguments, variables=Settings.names())
    except ValueError as error:
        raise SetupError(str(error)) from None


def _warn_of_misspelt_variables() -> None:
    known = [variable(name) for name in Settings.names()]
    for name in os.environ:
        if name.startswith("AGUI_") and name not in known:
            from difflib import get_close_matches

            for meant in get_close_matches(name, known, n=1, cutoff=0.88):
                if meant not in os.environ:
                    logger.warning("%s is not a setting of the server. Did you mean %s?", name, meant)
