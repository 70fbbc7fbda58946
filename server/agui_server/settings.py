"""Reads and checks the settings. Each comes from an argument, else its AGUI_* variable, else its default."""

import base64
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar
from urllib.parse import urlsplit

from agui.runtime.who import Who
from agui.stores import Store, open_store
from agui_server.errors import SetupError
from agui_server.logs import logger

MIN_KEY_CHARACTERS = 32
MIN_WEBHOOK_KEY_BYTES = 24
MAX_AUDIT_YEARS = 100
DIALECTS = ("auto", "standard", "tanstack")

T = TypeVar("T")

_FLAGS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


# The messages below never repeat a value that could be a secret.


def _items(value: str | Iterable[str]) -> list[str]:
    items = list(re.split(r"[,\n]", value) if isinstance(value, str) else value)
    if not all(isinstance(item, str) for item in items):
        raise ValueError("must be text, or a list of texts")
    return [item.strip() for item in items if item.strip()]


def _flag(value: object) -> bool:
    if (flag := _FLAGS.get(str(value).lower())) is None:
        raise ValueError(f"must be 1 or 0, not {value!r}")
    return flag


def _count(value: object) -> int:
    digits = str(value).replace("_", "")
    if not digits.isdecimal() or int(digits) < 1:
        raise ValueError(f"must be a whole number above 0, not {value!r}")
    return int(digits)


def _seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"must be a number of seconds above 0, not {value!r}")
    return seconds


def _audit_seconds(value: object) -> float:
    if (seconds := _seconds(value)) > MAX_AUDIT_YEARS * 366 * 86400:
        raise ValueError(f"is in seconds, and must be at most {MAX_AUDIT_YEARS} years")
    return seconds


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (name := str(value).lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return name

    return read


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text that is not empty")
    return value.strip()


def _texts(value: str | Iterable[str]) -> tuple[str, ...]:
    if not (items := _items(value)):
        raise ValueError("must not be empty")
    return tuple(items)


def _url(value: object) -> str:
    url = _text(value)
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return url
    raise ValueError("must be a URL that starts with https:// or http://")


def _public_url(value: object) -> str:
    if re.search(r"[?#@]", url := _url(value)):
        raise ValueError("must have no query, fragment or credentials")
    return url.rstrip("/")


def _webhook_keys(value: str | Iterable[str]) -> tuple[bytes, ...]:
    with suppress(ValueError):
        texts = [text.removeprefix("whsec_") for text in _texts(value)]
        keys = tuple(base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts)
        if min(map(len, keys)) >= MIN_WEBHOOK_KEY_BYTES:
            return keys
    raise ValueError(
        f"must be whsec_ and the base64 of at least {MIN_WEBHOOK_KEY_BYTES} bytes. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )


def _secret(value: str | Iterable[str]) -> tuple[str, ...]:
    keys = _items(value)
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
    pairs = list(value.items()) if isinstance(value, Mapping) else [item.partition(":")[::2] for item in _items(value)]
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
    origins = _items(value)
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
    return tuple(urlsplit(host if "//" in host else f"//{host}").hostname or host for host in _items(value))


def _setting(read: Callable[[Any], T], default: T, *, secret: bool = False) -> T:
    return field(default=default, repr=not secret, metadata={"read": read})


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    secret: tuple[str, ...] | None = _setting(_secret, None, secret=True)
    store: Store | None = _setting(_store, None)  # noqa: RUF009
    api_keys: dict[str, str] | None = _setting(_api_keys, None, secret=True)  # noqa: RUF009
    """From each key to its caller's id."""
    durable: bool = _setting(_flag, False)
    thread_retention: float = _setting(_seconds, 30 * 24 * 3600.0)
    run_retention: float = _setting(_seconds, 3600.0)
    detached_timeout: float = _setting(_seconds, 600.0)
    history: str = _setting(_one_of("client", "server"), "client")
    auditors: Who | None = _setting(Who.parse, None)  # noqa: RUF009
    audit_retention: float | None = _setting(_audit_seconds, None)
    webhook_url: str | None = _setting(_url, None, secret=True)
    webhook_secret: tuple[bytes, ...] | None = _setting(_webhook_keys, None, secret=True)
    public_url: str | None = _setting(_public_url, None)
    jwt_jwks_url: str | None = _setting(_url, None)
    jwt_issuer: str | None = _setting(_text, None)
    jwt_audience: tuple[str, ...] | None = _setting(_texts, None)
    jwt_roles_claim: str = _setting(_text, "roles")
    dialect: str = _setting(_one_of(*DIALECTS), "auto")
    snapshots: bool = _setting(_flag, True)
    playground: bool = _setting(_flag, False)
    cors_origins: tuple[str, ...] = _setting(_origins, ())
    allowed_hosts: tuple[str, ...] = _setting(_hosts, ())
    max_body_bytes: int = _setting(_count, 20 * 1024 * 1024)
    max_runs: int = _setting(_count, 10_000)
    max_runs_per_caller: int | None = _setting(_count, None)
    keep_alive: float = _setting(_seconds, 15.0)
    client_timeout: float = _setting(_seconds, 30.0)
    shutdown_grace: float = _setting(_seconds, 25.0)


def read_settings(**arguments: object) -> Settings:
    """An argument of None and an empty variable both count as not set."""
    values = {}
    for setting in fields(Settings):
        name, value = setting.name, arguments.get(setting.name)
        if value is None:
            name = _variable(setting.name)
            value = os.environ.get(name, "").strip() or None
        if value is not None:
            try:
                values[setting.name] = setting.metadata["read"](value)
            except ValueError as error:
                raise SetupError(f"{name} {error}") from None
            except TypeError:
                raise SetupError(f"{name} cannot be of type {type(value).__name__}") from None
    _warn_of_misspelt_variables()
    settings = Settings(**values)
    _check_combinations(settings)
    return settings


_NEEDS = {
    "auditors": ["durable"],
    "audit_retention": ["durable"],
    "history": ["durable"],
    "webhook_url": ["webhook_secret", "durable"],
    "webhook_secret": ["webhook_url"],
    "jwt_jwks_url": ["jwt_issuer", "jwt_audience"],
    "jwt_issuer": ["jwt_jwks_url"],
    "jwt_audience": ["jwt_jwks_url"],
    "jwt_roles_claim": ["jwt_jwks_url"],
}
"""A setting that is not at its default, and those without which it would not do what it says."""


def _check_combinations(settings: Settings) -> None:
    defaults = Settings()
    for name, needed in _NEEDS.items():
        missing = [other for other in needed if not getattr(settings, other)]
        if missing and getattr(settings, name) != getattr(defaults, name):
            raise SetupError(f"{_both_names(name)} needs {' and '.join(map(_both_names, missing))}")


def _both_names(name: str) -> str:
    return "durable mode (AGUI_DURABLE=1, or durable=True)" if name == "durable" else f"{_variable(name)} ({name}=)"


def _variable(name: str) -> str:
    return f"AGUI_{name.upper()}"


def _warn_of_misspelt_variables() -> None:
    known = [_variable(setting.name) for setting in fields(Settings)]
    for name in os.environ:
        if name.startswith("AGUI_") and name not in known:
            from difflib import get_close_matches

            for meant in get_close_matches(name, known, n=1, cutoff=0.88):
                if meant not in os.environ:
                    logger.warning("%s is not a setting of the server. Did you mean %s?", name, meant)
