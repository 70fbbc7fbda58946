"""The servers under test, and how each is started."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from benchmarks.harness.load import Route
from benchmarks.harness.processes import AGUI, ROOT, Process, started
from benchmarks.harness.release import released_path
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer


class Running(NamedTuple):
    process: Process
    route: Route


class Database(Protocol):
    url: str


@dataclass(frozen=True)
class Contestant:
    label: str
    command: Sequence[str]
    path: str = "/agent"
    env: Mapping[str, str] = field(default_factory=dict)
    warm_ups: int = 2
    only: Collection[str] = ()
    """The workloads that it takes part in, if not the common ones."""
    released: bool = False
    """It runs the first release's code."""
    database: Callable[[], AbstractContextManager[Database]] | None = None

    @asynccontextmanager
    async def start(self, mock: Process, core: int | None = None) -> AsyncIterator[Running]:
        command = [part.replace("{mock}", mock.url) for part in self.command]
        env = {"OPENAI_BASE_URL": f"{mock.url}/v1", "OPENAI_API_KEY": "mock", **self.env}
        if self.released:
            env["PYTHONPATH"] = os.pathsep.join([released_path(), str(ROOT)])
        with ExitStack() as stack:
            if self.database is not None:
                env["AGUI_STORE"] = stack.enter_context(self.database()).url
            async with started(command, env, core=core) as process:
                yield Running(process, Route(process.port, self.path))


def _on_uvicorn(module: str) -> list[str]:
    """At its fastest: uvloop, httptools, and no access log."""
    options = ["--loop", "uvloop", "--http", "httptools", "--log-level", "warning", "--no-access-log"]
    return [sys.executable, "-m", "uvicorn", f"benchmarks.apps.{module}:app", *options]


_SERVE = [*AGUI, "serve", "benchmarks.apps.with_agui:agent"]
_WITH_TOOLS = [*AGUI, "serve", "benchmarks.apps.with_tools:agent"]
_AGAINST_THE_RELEASE = ("paced", "burst", "approval-10", "approval-2000", "startup", "memory")


def _durable_on(
    label: str, database: Callable[[], AbstractContextManager[Database]] | None = None, *, released: bool = False
) -> Contestant:
    env = {"AGUI_DURABLE": "1", "AGUI_SECRET": "for the benchmark only " * 2}
    return Contestant(label, _SERVE, "/agents/bench", env, only=["throughput"], released=released, database=database)


CONTESTANTS = {
    "floor": Contestant("Floor", _on_uvicorn("floor")),
    "agui": Contestant("agui", _SERVE, "/agents/bench"),
    "responses": Contestant("agui, Responses", _SERVE, "/agents/bench", {"BENCH_RESPONSES": "1"}),
    "proxy": Contestant("agui proxy", [*AGUI, "proxy", "{mock}/agui"], "/agents/agent"),
    "durable": Contestant("agui, durable", _SERVE, "/agents/bench", {"AGUI_DURABLE": "1"}),
    "copilotkit": Contestant("agui, CopilotKit's route", _SERVE, "/copilotkit/agent/bench/run", only=["paced"]),
    "ai-sdk": Contestant("agui, AI SDK's route", _SERVE, "/agents/bench/ai-sdk", only=["paced"]),
    "release": Contestant("agui 0.1.0", _SERVE, "/agents/bench", only=_AGAINST_THE_RELEASE, released=True),
    "sqlite": _durable_on("agui, durable on SQLite"),
    "redis": _durable_on("agui, durable on Redis", RedisServer),
    "postgres": _durable_on("agui, durable on PostgreSQL", PostgresServer),
    "release-sqlite": _durable_on("agui 0.1.0, durable on SQLite", released=True),
    "release-redis": _durable_on("agui 0.1.0, durable on Redis", RedisServer, released=True),
    "local-tools": Contestant("agui, 200 own tools", _WITH_TOOLS, "/agents/bench", only=["short-run"]),
    "mcp-tools": Contestant(
        "agui, 200 MCP tools", _WITH_TOOLS, "/agents/bench", {"BENCH_MCP": "1"}, only=["short-run"]
    ),
    "fastapi": Contestant("FastAPI by hand", _on_uvicorn("with_fastapi")),
    # Node compiles what is hot, which takes a while.
    "tanstack": Contestant("TanStack AI", ["node", str(ROOT / "benchmarks/apps/with_tanstack.mjs")], warm_ups=30),
    "pydantic-ai": Contestant("Pydantic AI", _on_uvicorn("with_pydantic_ai")),
    "langgraph": Contestant("LangGraph", _on_uvicorn("with_langgraph")),
}
