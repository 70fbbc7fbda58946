"""JSON in and out. orjson does the work; the standard library covers what orjson refuses or rounds."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any, NoReturn, Self, TypeVar

import orjson

T = TypeVar("T")
V = TypeVar("V")

MAX_DEPTH = 128
"""How deeply a request may nest. Half of what orjson writes, so that an accepted value can be wrapped and echoed."""

MAX_EXACT = 50_000
"""In a value with more fractions than this they stay doubles. Millions with their digits would take seconds."""

dumps_plain = orjson.dumps
"""The bare encoder, for loops that fall back to `dumps` on a TypeError."""

_DIGITS_ONLY = bytes(0x30 if 0x30 <= byte <= 0x39 else 0x20 for byte in range(256))
_LONG_NUMBER = b"0" * 19  # orjson reads an integer beyond 64 bits as a float.
_SCAN_BYTES = 256 * 1024
_MAX_REMEMBERED_BYTES = 16_384
_MAY_HOLD_FLOAT = re.compile(rb"\d[.eE]")


class JsonError(ValueError):
    """Text that is not JSON, or a value that has no JSON form. The message never quotes the data."""


class Number(float):
    """A float that remembers digits which a double drops, as in 250.10. `dumps` and `str` write those digits.

    To the standard library's `json` it is the plain float, so a digest does not depend on them.
    """

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def dumps(value: object) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates are escaped, integers are exact, and NaN and infinities become null."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return _dump_carefully(value)


def dumps_text(value: object) -> str:
    return dumps(value).decode()


def loads(data: bytes | str) -> Any:
    """Parses JSON, keeping lone surrogates and integers of any size. Skips a byte-order mark."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    if _LONG_NUMBER in raw.translate(_DIGITS_ONLY):
        return _load_carefully(data)
    return loads_fast(data)


def loads_exact(data: bytes | str) -> Any:
    """Like `loads`, but a number whose digits a float would change is a `Number`."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    value = loads(data)
    return _load_carefully(data, _exact_float) if _MAY_HOLD_FLOAT.search(raw) and needs_digits(value) else value


def needs_digits(value: object) -> bool:
    """Whether a parsed value holds floats, and few enough to read them again with their digits."""
    floats = (item for level in levels([value]) for contents in level for item in contents if type(item) is float)
    return 0 < len(list(islice(floats, MAX_EXACT + 1))) <= MAX_EXACT


def exact_field(data: bytes | str, name: str) -> Any:
    """One field of a large object, as `loads_exact` reads it. Check the field's depth first."""
    # Every other float stays as its bytes, which takes no call into Python.
    field = _load_carefully(data, str.encode)[name]
    return _map_leaves(field, lambda leaf: _exact_float(leaf.decode()) if isinstance(leaf, bytes) else leaf)


def rounded(value: Any) -> Any:
    """A copy with a plain float for each `Number`, for other people's code: some encoders refuse a subclass."""
    return _map_leaves(value, lambda leaf: float(leaf) if isinstance(leaf, Number) else leaf)


def loads_fast(data: bytes | str) -> Any:
    """Like `loads`, but an integer beyond 64 bits may come back as a float."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _load_carefully(data)


def remembered(function: Callable[[V], T]) -> Callable[[V], T]:
    """Caches a pure function of a small JSON value, by the value's text. Its results must not be changed."""

    @lru_cache(maxsize=512)
    def of_text(text: bytes) -> T:
        return function(loads_exact(text))

    def of_value(value: V) -> T:
        with suppress(JsonError):
            if len(text := dumps(value)) <= _MAX_REMEMBERED_BYTES:
                return of_text(text)
        return function(value)

    return of_value


def has_more_values(data: bytes, limit: int) -> bool:
    """Whether JSON text holds more than `limit` fields and array items, told without the memory to parse it."""
    if len(data) <= 2 * limit or sum(map(data.count, b",[{")) <= limit:
        return False
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, b" \t\r\n")
    count, in_string, last = 0, 0, b""
    for start in range(0, len(data), _SCAN_BYTES):
        pieces = data[start : start + _SCAN_BYTES].split(b'"')
        # A quote stands for each string. The last byte of the slice before may be half of an empty array or object.
        bare = b'"' * in_string + b'"'.join(pieces[in_string::2])
        count += sum(map(bare.count, b",[{")) - sum(map((last + bare).count, (b"[]", b"{}")))
        in_string, last = (in_string + len(pieces) - 1) % 2, bare[-1:]
    return count > limit


def is_too_deep(value: object, limit: int = MAX_DEPTH) -> bool:
    """Whether arrays and objects nest more than `limit` levels."""
    return any(depth == limit for depth, _ in enumerate(levels(value)))


def levels(value: object) -> Iterator[Sequence[Collection[Any]]]:
    """For each depth in turn, the contents of every array and object there. Does not recurse."""
    level: Sequence[Collection[Any]] = [[value]]
    while level := [
        item.values() if isinstance(item, dict) else item
        for contents in level
        for item in contents
        if isinstance(item, (dict, list))
    ]:
        yield level


def leaves(value: object) -> Iterator[Any]:
    """Everything in a value that is neither an array nor an object."""
    items = (item for level in levels([value]) for contents in level for item in contents)
    return (item for item in items if not isinstance(item, (dict, list)))


def _map_leaves(value: object, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    return [_map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)


def _load_carefully(data: bytes | str, read_float: Callable[[str], object] | None = None) -> Any:
    try:
        text = data if isinstance(data, str) else data.decode()
        text = text.removeprefix("\ufeff")
        return json.loads(text, parse_constant=_refuse_constant, parse_float=read_float or _finite_float)
    except JsonError:
        raise
    except UnicodeDecodeError as error:
        raise JsonError(f"invalid UTF-8 at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise JsonError(f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise JsonError(f"nested more than {MAX_DEPTH} levels deep") from None
    except ValueError:
        raise JsonError("an integer has too many digits") from None


def _refuse_constant(name: str) -> NoReturn:
    raise JsonError(f"{name} is not a JSON value")


def _finite_float(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise JsonError("a number is out of range")
    return number


def _exact_float(text: str) -> float:
    number = _finite_float(text)
    shortest = repr(number)
    if text == shortest:
        return number
    if "e" in text or "E" in text:  # Only the value counts. A zero may have an exponent that Decimal refuses.
        is_same = not number or Decimal(text) == Decimal(shortest)
    else:
        is_same = "e" in shortest and Decimal(text).as_tuple() == Decimal(shortest).as_tuple()
    return number if is_same else Number(text)


def _digits_of(value: object) -> orjson.Fragment:
    if not isinstance(value, Number):
        raise TypeError
    return orjson.Fragment(value.text)


def _dump_with_digits(value: object) -> bytes:
    if isinstance(value, dict):
        fields = (b"%b:%b" % (dumps(_simplify_key(key)), _dump_with_digits(item)) for key, item in value.items())
        return b"{%b}" % b",".join(fields)
    return b"[%b]" % b",".join(map(_dump_with_digits, value)) if isinstance(value, list) else dumps(value)


def _dump_carefully(value: object) -> bytes:
    with suppress(TypeError):
        return orjson.dumps(value, default=_digits_of)
    try:
        try:
            text = _standard_dumps(value)
        except (TypeError, ValueError):
            text = _standard_dumps(value := _simplify(value))
        if Number in map(type, leaves(value)):
            return _dump_with_digits(value)
    except JsonError:
        raise
    except RecursionError:
        raise JsonError("the value is circular or nested too deeply") from None
    except ValueError:
        raise JsonError("an integer has too many digits") from None
    # Only surrogates fail to encode, and Python's escape for them is also JSON's.
    return text.encode(errors="backslashreplace")


def _standard_dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _simplify(value: object) -> object:
    """Rewrites what the standard library refuses in the way that orjson would write it."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_simplify_key(key): _simplify(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_simplify(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _simplify(getattr(value, field.name)) for field in dataclasses.fields(value)}
    try:
        return orjson.loads(orjson.dumps(value))
    except TypeError:
        raise JsonError(f"a value of type {type(value).__name__} has no JSON form") from None


def _simplify_key(key: object) -> str:
    simple = _simplify(key)
    return simple if isinstance(simple, str) else _standard_dumps(simple)
