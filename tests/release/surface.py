"""Prints all that a program can rely on, a line each: `name: kind(arguments)`. `make api` saves it.

It also runs on the released code, so it knows nothing of either's insides.
"""

import argparse
import ast
import asyncio
import dataclasses
import inspect
import io
import os
import re
import textwrap
import typing
from contextlib import redirect_stderr, suppress
from importlib import import_module
from importlib.util import find_spec
from inspect import Parameter
from unittest import mock

import httpx
from pydantic import BaseModel

MODULES = [
    "agui",
    "agui.client",
    "agui.conformance",
    "agui.executor",
    "agui.interrupts",
    "agui.mcp",
    "agui.models",
    "agui.protocol",
    "agui.proxy",
    "agui.stores",
    "agui.stores.contract",
    "agui.testing",
    "agui_server",
]
SOURCE = {"check", "exchange", "needs_approval", "permits", "policies", "policy", "restore", "run"}
SOURCE |= {"capabilities_for", "look_up", "might_permit", "outage", "within"}
TOOL = {"frontend", "of_origin", "origin", "output", "payloads", "perform", "policy"}
TOOL |= {"read_arguments", "read_values", "repaired", "spec", "version"}
PRIVATE = {"agui.Tool": TOOL, "agui.Agent": SOURCE, "agui.proxy.Remote": SOURCE, "agui.Context": {"__init__"}}
"""Members with no underscore that only the runtime may use. `__init__` marks a class that only the runtime makes."""
PROTOCOLS = {"__aenter__", "__aexit__", "__aiter__", "__call__", "__enter__", "__exit__", "__getitem__", "__iter__"}


def surface():
    # Some defaults depend on the environment, and on whether stderr is a terminal.
    with mock.patch.dict(os.environ, clear=True), redirect_stderr(io.StringIO()):
        return sorted({*python_names(), *commands(), *asyncio.run(routes())})


def python_names():
    modules = map(import_module, filter(find_spec, MODULES))  # The release lacks some.
    exported = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    for name, value in exported.items():
        if inspect.isclass(value):
            yield from _class(name, value, exported)
        else:
            yield f"{name}: {_function(value) if inspect.isfunction(value) else 'value'}"


def _class(name, cls, exported):
    private = PRIVATE.get(name, ())
    ours = [base for base in cls.__mro__ if base.__module__.startswith("agui")]
    yield f"{name}: class{'' if '__init__' in private else _constructor(cls)}"
    for base in cls.__mro__[1:]:
        names = [other for other, value in exported.items() if value is base]
        if base is BaseModel or (base.__module__ == "builtins" and base not in (object, BaseException)):
            names.append(base.__name__)
        yield from (f"{name} extends {other}: base" for other in names)
    members = {}
    for base in reversed(ours):
        members |= _members(base)
    for member, kind in members.items():
        if member not in private and (member in PROTOCOLS or not member.startswith(("_", "model_config"))):
            yield f"{name}.{member}: {kind}"
    for member in getattr(cls, "__abstractmethods__", ()):
        yield f"{name}.{member} in a subclass: required"


def _constructor(cls):
    if not issubclass(cls, BaseModel):
        maker = cls.__new__ if issubclass(cls, tuple) else cls.__init__
        if inspect.isfunction(maker):
            return _arguments(maker, bound=True)
        return "()" if maker is object.__init__ else "(*args)"
    # Its own signature has the wire's names, and Python code uses the fields'.
    fields = (
        name if field.is_required() else f"{name}={_default(... if field.default_factory else field.default)}"
        for name, field in cls.model_fields.items()
    )
    return f"({', '.join(['*', *fields])})" if cls.model_fields else "()"


def _members(cls):
    frozen = issubclass(cls, tuple) or (dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen)
    frozen = frozen or (issubclass(cls, BaseModel) and cls.model_config.get("frozen"))
    field = "read-only" if frozen else "attribute"
    members = dict.fromkeys([*inspect.get_annotations(cls), *_assigned_to_self(cls)], field)
    for name, value in vars(cls).items():
        if isinstance(value, property):
            members[name] = "attribute" if value.fset else "read-only"
        elif isinstance(value, classmethod | staticmethod):
            members[name] = f"static {_function(value.__func__, bound=isinstance(value, classmethod))}"
        elif inspect.isfunction(value) and name not in members:
            members[name] = _function(value, bound=True)
        else:
            members[name] = field
    return members


def _assigned_to_self(cls):
    with suppress(KeyError, OSError, TypeError):  # It has no `__init__`, or a generated one.
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(vars(cls)["__init__"])))):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                yield node.attr


def _function(function, *, bound=False):
    return f"{'async ' if inspect.iscoroutinefunction(function) else ''}def{_arguments(function, bound=bound)}"


class _Text(str):
    __repr__ = str.__str__


def _arguments(function, *, bound):
    parameters = []
    for item in inspect.signature(function).parameters.values():
        if typing.get_origin(item.annotation) is typing.Unpack and item.kind is item.VAR_KEYWORD:
            (options,) = typing.get_args(item.annotation)
            parameters += [Parameter(name, item.KEYWORD_ONLY, default=_Text("...")) for name in options.__annotations__]
        else:
            default = item.empty if item.default is item.empty else _default(item.default)
            parameters.append(Parameter(item.name, item.kind, default=default))
    return str(inspect.Signature(parameters[bound:]))


def _default(value):
    """As it is written, or `...` if it is no literal."""
    with suppress(ValueError, SyntaxError):
        if value is not ... and ast.literal_eval(repr(value)) == value:
            return _Text(repr(value))
    return _Text("...")


def commands():
    overview = _parser_of([])
    for action in overview._actions:
        yield from (f"agui {flag}: flag" for flag in action.option_strings)
        for name in action.choices or ():
            yield from _command(f"agui {name}", _parser_of([name]))


def _parser_of(words):
    from agui_server.cli import main

    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        with suppress(SystemExit):
            main(words)
        return parse.call_args.args[0]


def _command(name, parser):
    yield f"{name}: command"
    position = 0
    for action in parser._actions:
        if action.dest == "help":
            continue
        if isinstance(action.choices, dict):
            for word, inner in action.choices.items():
                yield from _command(f"{name} {word}", inner)
            continue
        position += not action.option_strings
        for word in action.option_strings or [f"<{position}>"]:
            yield f"{name} {word}: {'flag' if action.nargs == 0 else 'value'}"
            yield from (f"{name} {word} {choice}: choice" for choice in action.choices or ())
            if action.required and action.nargs != "*":
                yield f"{name} {word} given: required"
            if action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction):
                yield f"{name} {word} many times: allowed"
            if action.default not in (None, False, [], argparse.SUPPRESS):
                yield f"{name} {word} by default: {_default(action.default)}"


def everything_served():
    from agui import Agent
    from agui.models import ScriptedModel
    from agui_server import Server

    agent = Agent("desk", model=ScriptedModel("Hello."))
    server = Server(agent, durable=True, playground=True, store="memory://", secret="s" * 32)
    return server, httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost")


async def routes():
    server, http = everything_served()
    paths = (await http.get("/openapi.json")).json()["paths"]
    await server.close()
    lines = []
    for path, operations in paths.items():
        shared = operations.pop("parameters", [])
        for method, operation in operations.items():
            route = f"{method.upper()} {re.sub('{.*?}', '{}', path)}"
            lines.append(f"{route}: route")
            for item in [*shared, *operation.get("parameters", [])]:
                if item["in"] != "path":
                    lines.append(f"{route} {item['name']}: {item['in']}")
                    lines += [f"{route} {item['name']} given: required"] if item.get("required") else []
    return lines


if __name__ == "__main__":
    print("\n".join(surface()))
