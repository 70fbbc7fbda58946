"""jsonschema, without the keywords whose cost can explode, and with a budget for the rest."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

from agui.protocol.wire import Schema

MAX_CHECKS = 50_000
"""Keywords applied to one value and all that is in it."""
BACKTRACKING_SECONDS = 0.1
_COMPARISONS_IN_A_CHECK = 200

Keyword = Callable[[Any, Any, Any, Schema], Iterable[ValidationError] | None]
_PROSE = frozenset({"title", "description"})
_HURT_BY_A_MATCH = ("not", "if", "oneOf", "contains", "patternProperties")


class TooCostly(Exception):
    """The message completes "The value ..."."""


@dataclass(slots=True)
class _Budget:
    checks: int = MAX_CHECKS
    seconds: float = BACKTRACKING_SECONDS
    guesses: int = 0
    """How often a pattern that cannot be read was taken to match."""
    choices: dict[int, set[Hashable] | None] = field(default_factory=dict)

    def spend(self, checks: int) -> None:
        self.checks -= checks
        if self.checks < 0:
            raise TooCostly(f"takes more than the limit of {MAX_CHECKS:,} checks")


_budget: ContextVar[_Budget] = ContextVar("budget")


def first_error(value: object, schema: Schema, dialect_of: Schema) -> ValidationError | None:
    """Raises `TooCostly`. What rests on a pattern that Python cannot read is not judged, and all else is."""
    # An empty registry, because the default one downloads references.
    validator = _bounded(validator_for(dialect_of, default=Draft202012Validator))(schema, registry=Registry())
    token = _budget.set(_Budget())
    try:
        return next(iter(validator.iter_errors(value)), None)
    finally:
        _budget.reset(token)


@cache
def _bounded(dialect: type[Validator]) -> Any:
    usual: dict[str, Keyword] = dict(dialect.VALIDATORS)
    keywords: dict[str, Keyword] = {
        **usual,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
        **{name: _choosing(name, usual[name]) for name in ("enum", "anyOf", "oneOf") if name in usual},
    }
    keywords |= {name: _squared(usual[name]) for name in ("unevaluatedItems", "unevaluatedProperties") if name in usual}
    keywords |= {name: _unless_guessed(keywords[name]) for name in _HURT_BY_A_MATCH if name in keywords}
    return extend(dialect, {name: _counted(keyword) for name, keyword in keywords.items()})  # type: ignore[no-untyped-call]


def _counted(keyword: Keyword) -> Keyword:
    def counted(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterable[ValidationError] | None:
        _budget.get().spend(1)
        return keyword(validator, rule, value, schema)

    return counted


def _squared(keyword: Keyword) -> Keyword:
    """These look for each member in a list of all the members."""

    def charged(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterable[ValidationError] | None:
        _budget.get().spend(len(value) ** 2 // _COMPARISONS_IN_A_CHECK if isinstance(value, list | dict) else 0)
        return keyword(validator, rule, value, schema)

    return charged


def _unless_guessed(keyword: Keyword) -> Keyword:
    def judge(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterable[ValidationError]:
        budget = _budget.get()
        before = budget.guesses
        first = list(islice(keyword(validator, rule, value, schema) or (), 1))
        return first if budget.guesses == before else ()

    return judge


def _choosing(name: str, usual: Keyword) -> Keyword:
    """A multiple choice would cost its options times its answers."""

    def choose(validator: Any, options: Any, value: Any, schema: Schema) -> Iterable[ValidationError] | None:
        known = _budget.get().choices
        if id(options) not in known:
            known[id(options)] = set(map(_hashable, options)) if name == "enum" else _constants(options)
        choices = known[id(options)]
        if choices is None:
            return usual(validator, options, value, schema)
        return None if _hashable(value) in choices else [ValidationError("is none of the choices")]

    return choose


def _constants(forms: list[Any]) -> set[Hashable] | None:
    """None unless each form is a different constant."""
    plain = [form for form in forms if isinstance(form, dict) and form.keys() - _PROSE == {"const"}]
    constants = {_hashable(form["const"]) for form in plain}
    return constants if len(constants) == len(forms) else None


def _unique_items(validator: Any, wanted: bool, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("has an item twice")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    # As text, since Python takes True for 1, and different numbers can be chosen that all have one hash.
    return float, value.hex() if isinstance(value, float) and not value.is_integer() else hex(int(value))


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("does not match")


def _pattern_properties(validator: Any, rules: Schema, value: Any, schema: Schema) -> Iterator[ValidationError]:
    for pattern, rule in rules.items() if isinstance(value, dict) else ():
        for name, item in value.items():
            if _matches(pattern, name):
                yield from validator.descend(item, rule, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name, item in value.items() if isinstance(value, dict) else ():
        if name not in named and not any(_matches(pattern, name) for pattern in patterns):
            if rule is False:
                yield ValidationError("has a field that is not allowed")
            else:
                yield from validator.descend(item, rule, path=name)


def _matches(pattern: str, text: str) -> bool:
    if linear := _linear(pattern):
        return linear.isinstance_python(text.encode(errors="replace").decode())  # It takes no lone surrogate.
    import regex  # Unlike re, it can be stopped.

    budget, began = _budget.get(), time.process_time()
    try:
        return regex.search(pattern, text, timeout=max(budget.seconds, 1e-6)) is not None
    except regex.error:
        budget.guesses += 1
        return True
    except TimeoutError:
        raise TooCostly("takes too long to match against its pattern") from None
    finally:
        budget.seconds -= time.process_time() - began


@lru_cache(maxsize=256)
def _linear(pattern: str) -> SchemaValidator | None:
    """None for a pattern that needs backtracking, as look-arounds and back-references do."""
    with suppress(SchemaError):
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    return None
