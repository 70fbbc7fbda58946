"""Starts a server in a folder of its own, and reads what it costs from the kernel."""

import asyncio
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
AGUI = (sys.executable, "-m", "agui_server")
MOCK = (sys.executable, "-m", "benchmarks.harness.mock_model")
PATIENCE = 90.0

_NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1"}


class Failed(AssertionError):
    """A server did not do what was asked of it."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise Failed(problem)


async def until(condition: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        expect(time.monotonic() < deadline, f"gave up waiting for {what}")
        await asyncio.sleep(0.01)


class Process:
    """A single-process server on a free port. Its threads count towards its figures."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as reserved:
            self.port: int = reserved.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = folder
        with (folder / "output.log").open("wb") as log:
            self.child = subprocess.Popen(
                [*command, "--port", str(self.port)],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **_NO_TELEMETRY, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self.child.pid

    def output(self) -> str:
        return (self.folder / "output.log").read_text(errors="replace")

    def is_listening(self) -> bool:
        if self.child.poll() is not None:
            raise Failed(f"the server exited:\n{self.output()[-2000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def cpu(self) -> float:
        """User and system seconds, from the process's CPU clock, which has no 10 ms ticks."""
        return time.clock_gettime((~self.pid << 3) | 2)

    def megabytes(self, field: str = "VmRSS") -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    async def settle(self) -> None:
        """Wait, for a few seconds at most, until work that outlasts a reply is done."""
        for _ in range(100):
            before = self.cpu()
            await asyncio.sleep(0.05)
            if self.cpu() - before < 0.001:
                return


@asynccontextmanager
async def started(
    command: Sequence[str], env: Mapping[str, str] | None = None, *, core: int | None = None
) -> AsyncIterator[Process]:
    """Run `command --port N` until the block ends, on one core if given."""
    with tempfile.TemporaryDirectory(prefix="agui-bench-") as folder:
        process = Process(command, env or {}, Path(folder))
        try:
            if core is not None:
                os.sched_setaffinity(process.pid, {core})
            await until(process.is_listening, "the server to listen")
            yield process
        finally:
            process.child.kill()
            process.child.wait()


def allow_many_sockets() -> None:
    """For this process and those that it starts."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
