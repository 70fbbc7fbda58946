"""Reading and checking settings, and those of durable mode, which a server, an executor and the test kit share.

Each comes from an argument, else its AGUI_* variable, else its default. This loads no durable code.
"""

import base64
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar
from urllib.parse import urlsplit

from agui.runtime.who import Who

MIN_WEBHOOK_KEY_BYTES = 24
MAX_AUDIT_YEARS = 100

T = TypeVar("T")

_FLAGS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_AUDITING = ("auditor", "on_decision")
_FUNCTIONS = ("load_caller", "on_pause", *_AUDITING)
"""Arguments that have no variable."""


# The messages below never repeat a value that could be a secret.


def as_items(value: str | Iterable[str]) -> list[str]:
    items = list(re.split(r"[,\n]", value) if isinstance(value, str) else value)
    if not all(isinstance(item, str) for item in items):
        raise ValueError("must be text, or a list of texts")
    return [item.strip() for item in items if item.strip()]


def as_flag(value: object) -> bool:
    if (flag := _FLAGS.get(str(value).lower())) is None:
        raise ValueError(f"must be 1 or 0, not {value!r}")
    return flag


def as_seconds(value: object) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"must be a number of seconds above 0, not {value!r}")
    return seconds


def _audit_seconds(value: object) -> float:
    if (seconds := as_seconds(value)) > MAX_AUDIT_YEARS * 366 * 86400:
        raise ValueError(f"is in seconds, and must be at most {MAX_AUDIT_YEARS} years")
    return seconds


def as_one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (name := str(value).lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}")
        return name

    return read


def as_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text that is not empty")
    return value.strip()


def as_texts(value: str | Iterable[str]) -> tuple[str, ...]:
    if not (items := as_items(value)):
        raise ValueError("must not be empty")
    return tuple(items)


def as_url(value: object) -> str:
    url = as_text(value)
    with suppress(ValueError):
        address = urlsplit(url)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return url
    raise ValueError("must be a URL that starts with https:// or http://")


def _public_url(value: object) -> str:
    if re.search(r"[?#@]", url := as_url(value)):
        raise ValueError("must have no query, fragment or credentials")
    return url.rstrip("/")


def _webhook_keys(value: str | Iterable[str]) -> tuple[bytes, ...]:
    with suppress(ValueError):
        texts = [text.removeprefix("whsec_") for text in as_texts(value)]
        keys = tuple(base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts)
        if min(map(len, keys)) >= MIN_WEBHOOK_KEY_BYTES:
            return keys
    raise ValueError(
        f"must be whsec_ and the base64 of at least {MIN_WEBHOOK_KEY_BYTES} bytes. "
        "Make one with: echo whsec_$(openssl rand -base64 32)"
    )


def setting(read: Callable[[Any], T], default: T, *, secret: bool = False) -> T:
    return field(default=default, repr=not secret, metadata={"read": read})


@dataclass(frozen=True, slots=True, kw_only=True)
class DurableSettings:
    durable: bool = setting(as_flag, False)
    thread_retention: float = setting(as_seconds, 30 * 24 * 3600.0)
    run_retention: float = setting(as_seconds, 3600.0)
    detached_timeout: float = setting(as_seconds, 600.0)
    history: str = setting(as_one_of("client", "server"), "client")
    auditors: Who | None = setting(Who.parse, None)  # noqa: RUF009
    audit_retention: float | None = setting(_audit_seconds, None)
    webhook_url: str | None = setting(as_url, None, secret=True)
    webhook_secret: tuple[bytes, ...] | None = setting(_webhook_keys, None, secret=True)
    public_url: str | None = setting(_public_url, None)

    NEEDS: ClassVar[Mapping[str, Sequence[str]]] = {
        "auditors": ["durable"],
        "audit_retention": ["durable"],
        "history": ["durable"],
        "webhook_url": ["webhook_secret", "durable"],
        "webhook_secret": ["webhook_url"],
    }
    """A setting that is not at its default, and those without which it would not do what it says."""

    @classmethod
    def names(cls) -> list[str]:
        return [item.name for item in fields(cls)]

    @classmethod
    def read(cls, arguments: Mapping[str, object], variables: Collection[str]) -> Self:
        """Only the settings in `variables` may come from the environment. Raises a `ValueError` that names the fault.

        An argument of None and an empty variable both count as not set.
        """
        values = {}
        for item in fields(cls):
            name, value = item.name, arguments.get(item.name)
            if value is None and name in variables:
                name = variable(item.name)
                value = os.environ.get(name, "").strip() or None
            if value is not None:
                try:
                    values[item.name] = item.metadata["read"](value)
                except ValueError as error:
                    raise ValueError(f"{name} {error}") from None
                except TypeError:
                    raise ValueError(f"{name} cannot be of type {type(value).__name__}") from None
        settings, defaults = cls(**values), cls()
        for name, needed in cls.NEEDS.items():
            missing = [_ways_to_set(other, variables) for other in needed if not getattr(settings, other)]
            if missing and getattr(settings, name) != getattr(defaults, name):
                raise ValueError(f"{_ways_to_set(name, variables)} needs {' and '.join(missing)}")
        for name in _FUNCTIONS:
            function = arguments.get(name)
            if function is not None and not callable(function):
                raise ValueError(f"{name} must be a function")
            if function is not None and name in _AUDITING and not settings.durable:
                raise ValueError(f"{name} needs {_ways_to_set('durable', variables)}")
        return settings


def variable(name: str) -> str:
    return f"AGUI_{name.upper()}"


def _ways_to_set(name: str, variables: Collection[str]) -> str:
    """A variable that is not read would be bad advice."""
    if name == "durable":
        return "durable mode (AGUI_DURABLE=1, or durable=True)" if name in variables else "durable mode (durable=True)"
    return f"{variable(name)} ({name}=)" if name in variables else f"{name}="
