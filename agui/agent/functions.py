"""Reading a developer's functions."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any


def developer_names() -> dict[str, Any]:
    """The local names of the code that called into this package, for annotations that are stored as text."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("agui."):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def resolve_annotation(annotation: Any, function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """The type that an annotation means; `Any` if there is none. Raises NameError if it names something unknown."""
    if annotation is inspect.Parameter.empty:
        return Any
    target = inspect.unwrap(getattr(function, "func", function))
    target = target if hasattr(target, "__globals__") else type(target).__call__
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(holder, getattr(target, "__globals__", {}), dict(names), include_extras=True)["value"]


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Also of a function whose annotations name what is imported only for the type checker."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
