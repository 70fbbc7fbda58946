"""JSON in and out. orjson does the work; the standard library covers what orjson refuses or rounds."""

import dataclasses
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import orjson

MAX_DEPTH = 128
"""How deeply a request may nest. Half of what orjson writes, so that an accepted value can be wrapped and echoed."""

dumps_plain = orjson.dumps
"""The bare encoder, for loops that fall back to `dumps` on a TypeError."""

_DIGITS_ONLY = bytes(0x30 if 0x30 <= byte <= 0x39 else 0x20 for byte in range(256))
_LONG_NUMBER = b"0" * 19  # orjson reads an integer beyond 64 bits as a float.
_SCAN_BYTES = 256 * 1024


class JsonError(ValueError):
    """Text that is not JSON, or a value that has no JSON form. The message never quotes the data."""


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates are escaped, integers are exact, and NaN and infinities become null."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return _dump_carefully(value)


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def loads(data: bytes | str) -> Any:
    """Parses JSON, keeping lone surrogates and integers of any size. Skips a byte-order mark."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    if _LONG_NUMBER in raw.translate(_DIGITS_ONLY):
        return _load_carefully(data)
    return loads_fast(data)


def loads_fast(data: bytes | str) -> Any:
    """Like `loads`, but an integer beyond 64 bits may come back as a float."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _load_carefully(data)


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


def is_too_deep(value: Any, limit: int = MAX_DEPTH) -> bool:
    """Whether arrays and objects nest more than `limit` levels."""
    return any(depth == limit for depth, _ in enumerate(levels(value)))


def levels(value: Any) -> Iterator[Sequence[Collection[Any]]]:
    """For each depth in turn, the contents of every array and object there. Does not recurse."""
    level: Sequence[Collection[Any]] = [[value]]
    while level := [
        item.values() if isinstance(item, dict) else item
        for contents in level
        for item in contents
        if isinstance(item, (dict, list))
    ]:
        yield level


def _load_carefully(data: bytes | str) -> Any:
    try:
        text = data if isinstance(data, str) else data.decode()
        return json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant, parse_float=_finite_float)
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


def _dump_carefully(value: Any) -> bytes:
    try:
        try:
            text = _standard_dumps(value)
        except (TypeError, ValueError):
            text = _standard_dumps(_simplify(value))
    except JsonError:
        raise
    except RecursionError:
        raise JsonError("the value is circular or nested too deeply") from None
    except ValueError:
        raise JsonError("an integer has too many digits") from None
    # Only surrogates fail to encode, and Python's escape for them is also JSON's.
    return text.encode(errors="backslashreplace")


def _standard_dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _simplify(value: Any) -> Any:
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


def _simplify_key(key: Any) -> str:
    simple = _simplify(key)
    return simple if isinstance(simple, str) else _standard_dumps(simple)
