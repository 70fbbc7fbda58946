"""A call's arguments after an edit. A browser rounds every number to a double, even those that nobody touched."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from agui.protocol import codec
from agui.protocol.problems import Location

_Field = tuple[str | None, ...]
"""A location without its list positions, since items may move."""


class AmbiguousNumber(ValueError):
    """Several of the shown numbers round to this one, and the edit does not tell which is meant."""

    def __init__(self, path: Location) -> None:
        super().__init__("could be any of several shown numbers that were rounded; send it with all its digits")
        self.path = path


def edited_text(shown: str, edit: Mapping[str, Any]) -> str:
    """The text of `edit`, in which a shown number that came back rounded has its digits again.

    A number with digits that no double prints was written on purpose, and stays. Raises `AmbiguousNumber`.
    """
    try:
        original = codec.loads_exact(shown)
    except codec.JsonError:
        original = None
    if original is None or codec.is_too_deep(original):
        return codec.dumps_text(edit)
    return codec.dumps_text(_Shown(original).restore(edit, original, (), ()))


class _Shown:
    def __init__(self, original: Any) -> None:
        self._spellings: defaultdict[tuple[_Field, float], dict[str, float]] = defaultdict(dict)
        self._note(original, ())
        self._differing = {key for key, found in self._spellings.items() if len(set(map(Decimal, found))) > 1}
        self._needs_twins = any(len(found) > 1 for found in self._spellings.values())

    def _note(self, value: Any, field: _Field) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self._note(item, (*field, key))
        elif isinstance(value, list):
            for item in value:
                self._note(item, (*field, None))
        elif (double := _as_double(value)) is not None:
            self._spellings[field, double][repr(value)] = value

    def restore(self, value: Any, twin: Any, field: _Field, path: Location) -> Any:
        """`twin` is the shown value that this one came from, if that is known."""
        if isinstance(value, Mapping):
            twins = twin if isinstance(twin, dict) else {}
            return {key: self.restore(item, twins.get(key), (*field, key), (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            sources = _sources(value, twin) if self._needs_twins and isinstance(twin, list) else {}
            return [self.restore(item, sources.get(i), (*field, None), (*path, i)) for i, item in enumerate(value)]
        double = _as_double(value)
        if double is None or (field, double) not in self._spellings or not _may_be_rounded(value, double):
            return value
        spellings = self._spellings[field, double]
        if len(spellings) == 1:
            return next(iter(spellings.values()))
        if _as_double(twin) == double:
            return twin
        if (field, double) in self._differing:
            raise AmbiguousNumber(path)
        return value


def _sources(items: list[Any], shown: list[Any]) -> dict[int, Any]:
    """By position, the shown item that each edited one must have come from."""
    looks, shown_looks = [_look(item) for item in items], [_look(item) for item in shown]
    alike = defaultdict(list)
    for look, item in zip(reversed(shown_looks), reversed(shown), strict=True):
        alike[look].append(item)
    if len(items) == len(shown):
        # One that now looks like another shown item may have moved, or may have been edited to look so.
        return {i: shown[i] for i, look in enumerate(looks) if look == shown_looks[i] or look not in alike}
    all_kept = {look for look, count in Counter(looks).items() if count == len(alike[look])}
    return {i: alike[look].pop() for i, look in enumerate(looks) if look in all_kept}


def _look(value: Any) -> str:
    """The same for two values that a browser cannot tell apart."""
    return json.dumps(json.loads(codec.dumps(value), parse_int=float), sort_keys=True)


def _as_double(value: Any) -> float | None:
    return float(repr(value)) if type(value) in (int, float, codec.Number) else None


def _may_be_rounded(value: float, double: float) -> bool:
    return type(value) is float or (type(value) is int and value == Decimal(repr(double)))
