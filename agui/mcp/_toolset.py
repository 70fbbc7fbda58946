"""`MCP`: a server's tools as ours."""

import logging
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

import mcp_types as types
from mcp import StdioServerParameters

from agui._calling import call_hook
from agui.agent.approval import Approval, ApprovalMap
from agui.agent.context import Context
from agui.agent.policy import ApprovalPolicy
from agui.agent.signature import checked
from agui.agent.tools import RESERVED_PREFIX, Tool
from agui.agent.toolset import Toolset
from agui.interrupts.hashing import digest
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.mcp._call import ToolCall
from agui.mcp._link import Address
from agui.mcp._links import Links
from agui.mcp._results import cut
from agui.protocol import codec
from agui.protocol.wire import JsonObject
from agui.runtime.policy import Policy

MAX_DESCRIPTION = 4_000
MAX_SCHEMA_BYTES = 64_000
_MAX_NAME = 64

Headers = Mapping[str, str] | Callable[[Context], Mapping[str, str] | Awaitable[Mapping[str, str]]]
log = logging.getLogger("agui.mcp")


class MCP(Toolset):
    """The tools of an MCP server: a URL for streamable HTTP, or a command as a list, for a child process.

    `approval` may map shell patterns to settings. The first match wins, and a tool that none matches asks, unless
    `trust_hints` is set and the server calls it read-only. `only`, `idempotent` and `restartable` are lists of such
    patterns. A `restartable` tool may be called afresh when the server can no longer take the answer to its question.
    """

    _knows_its_policies = True

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        /,
        *,
        name: str | None = None,
        prefix: str | None = None,
        headers: Headers | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        only: Collection[str] | None = None,
        approval: bool | Approval | Mapping[str, bool | Approval] | None = None,
        trust_hints: bool = False,
        idempotent: Collection[str] = (),
        restartable: Collection[str] = (),
        parallel: bool = True,
        timeout: float = 300,
        connect_timeout: float = 30,
        legacy: bool = False,
    ) -> None:
        for option, patterns in (("only", only or ()), ("idempotent", idempotent), ("restartable", restartable)):
            if isinstance(patterns, str | bool):
                raise TypeError(f"{option} is a list of patterns, such as ['read_*']")
        if timeout <= 0 or connect_timeout <= 0:
            raise ValueError("timeout and connect_timeout must be above 0 seconds")
        target: str | StdioServerParameters
        if isinstance(server, str):
            url = urlsplit(server)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("an MCP server is an http or https URL, or a command as a list, such as ['npx', ...]")
            if env is not None or cwd is not None:
                raise TypeError("env and cwd are for a command; a URL takes headers")
            target, label = server, url.hostname
        else:
            if not server or headers is not None:
                raise TypeError("a command is a list that starts with the program; it takes env, and no headers")
            program, *arguments = server = [os.fspath(word) for word in server]
            folder = None if cwd is None else os.fspath(cwd)
            target = StdioServerParameters(command=program, args=arguments, env=dict(env or {}), cwd=folder)
            label = os.path.basename(program)
        self._label = name or prefix or label
        self._id = f"MCP:{name or prefix or digest(server, size=9)}"
        self._links = Links(self._label, Address(target, {}, legacy), connect_timeout)
        self._name, self._prefix, self._headers = name, prefix, headers or {}
        self._only, self._idempotent, self._restartable = only, idempotent, restartable
        self._given = {} if approval is None else approval if isinstance(approval, Mapping) else {"*": approval}
        self._approvals, self._trust_hints = ApprovalMap(self._given), trust_hints
        self._parallel, self._timeout = parallel, timeout
        self._on_names: Callable[[set[str]], None] | None = None
        """Told, for each new list, of all the names that a pattern may match."""
        self._built: tuple[list[types.Tool], Sequence[Tool]] = [], ()

    async def tools(self, ctx: Context) -> Sequence[Tool]:
        listed = (await self._links.listing(await self._headers_for(ctx), anew=ctx._is_answering)).listed
        if listed is not self._built[0]:
            self._built = listed, self._built[1] if listed and listed == self._built[0] else self._build(listed)
        return self._built[1]

    async def close(self) -> None:
        """End its connections and child processes. The next use starts them again."""
        await self._links.close()

    def _identity(self) -> str:
        return self._id

    def _policies(self, tool: str | None) -> Iterable[Policy]:
        if known := next((item for item in self._built[1] if item.name == tool), None):
            return [known.policy] if known.policy else []
        return [
            ApprovalPolicy(approval, tool=pattern)
            for pattern, approval in self._given.items()
            if isinstance(approval, Approval)
        ]

    def _apart(self, tool: Tool) -> Tool | None:
        if not isinstance(tool, _ServerTool) or self._name is None or self._prefix is not None:
            return None
        tool.apart = tool.apart or self._tool(tool.listed, _usable(f"{self._name}_{tool.name}"))
        return tool.apart

    def _build(self, listed: Sequence[types.Tool]) -> Sequence[Tool]:
        wanted = {item.name: item for item in listed if _is_for_a_model(item)}
        whole = {own: f"{self._prefix}_{own}" if self._prefix else own for own in wanted}
        uses = Counter(map(_usable, whole.values()))
        tools = []
        for own, name in whole.items():
            shown = _usable(name, unique=uses[_usable(name)] > 1)
            if self._only is None or _matches(self._only, own, shown):
                tools.append(self._tool(wanted[own], shown))
        built = tuple(filter(None, tools))
        if self._on_names:
            self._on_names(
                {*wanted, *(tool.name for tool in built), *(_usable(f"{self._name}_{own}") for own in wanted)}
            )
        return built

    def _tool(self, listed: types.Tool, name: str) -> Tool | None:
        is_harmless = self._trust_hints and listed.annotations is not None and listed.annotations.read_only_hint
        find = partial(self._approvals.find, listed.name, name, otherwise=None if is_harmless else Approval())
        # A rule for the name that a clash would give it holds without the clash too, but waives nothing.
        approval = (find(_usable(f"{self._name}_{listed.name}")) if self._name else None) or find()
        try:
            tool = _ServerTool(listed, name, approval, partial(self._call, listed.name, name))
        except (TypeError, ValueError) as error:
            log.error("the tool %r of the MCP server %s is left out: %s", listed.name[:200], self._label, error)
            return None
        tool.idempotent = _matches(self._idempotent, listed.name, name)
        tool.parallel, tool.timeout = self._parallel, self._timeout
        return tool

    async def _call(self, own: str, shown: str, ctx: Context, arguments: JsonObject) -> Settled:
        try:
            headers = await self._headers_for(ctx)
        except Exception:
            log.exception("the headers function of the MCP server %s raised", self._label)
            return outcomes.stopped(
                "its server could not be reached", begun=bool(ctx._in_tool("ask").memory.get("answers"))
            )
        restartable = _matches(self._restartable, own, shown)
        call = ToolCall(
            ctx=ctx, links=self._links, headers=headers, name=own, arguments=arguments, restartable=restartable
        )
        return await call.run()

    async def _headers_for(self, ctx: Context) -> Mapping[str, str]:
        return dict(await call_hook(self._headers, ctx)) if callable(self._headers) else self._headers


class _ServerTool(Tool):
    apart: Tool | None = None

    def __init__(
        self,
        listed: types.Tool,
        name: str,
        approval: Approval | None,
        call: Callable[[Context, JsonObject], Awaitable[Settled]],
    ) -> None:
        schema = {"type": "object", **listed.input_schema}
        schema.setdefault("properties", {})
        if schema["type"] != "object" or not isinstance(schema["properties"], dict):
            raise ValueError("its schema is not of an object")
        if codec.is_too_deep(schema, codec.MAX_DEPTH // 2) or len(codec.dumps(schema)) > MAX_SCHEMA_BYTES:
            raise ValueError(f"its schema is over {MAX_SCHEMA_BYTES:,} bytes or {codec.MAX_DEPTH // 2} levels")
        self.name, self.parameters, self.listed, self._call = name, schema, listed, call
        self.description = cut(listed.description or listed.title or "", MAX_DESCRIPTION)
        self.read_values = partial(checked, schema)
        self._gate(approval)

    def perform(self, values: dict[str, Any], context: Callable[[], Context]) -> Awaitable[object]:
        return self._call(context(), values)

    def of_origin(self, origin: str) -> Self:
        return super().of_origin(f"{origin}:{self.listed.name}")


def _matches(patterns: Collection[str], *names: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _is_for_a_model(tool: types.Tool) -> bool:
    """Not one that only an MCP App's page may call, nor one that works only as a task."""
    page = (tool.meta or {}).get("ui")
    audience = page.get("visibility") if isinstance(page, dict) else None
    is_task = tool.execution is not None and tool.execution.task_support == "required"
    return not is_task and (not isinstance(audience, list) or "model" in audience)


def _usable(name: str, *, unique: bool = False) -> str:
    """A name that every provider takes. One that had to change gets a digest, if it must be `unique` or be cut."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", plain) or plain.startswith(RESERVED_PREFIX):
        plain = f"mcp_{plain}"
    if len(plain) > _MAX_NAME or (unique and plain != name):
        return f"{plain[: _MAX_NAME - 9]}_{digest(name, size=6)}"
    return plain
