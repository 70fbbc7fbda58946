"""Runs the real `agui` command as a child process, on a free port and in a folder of its own."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

AGUI = (sys.executable, "-m", "agui_server")
ROOT = Path(__file__).parents[2]
PATIENCE = 90


def wait_until(condition, what="a condition", timeout=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.02)
    return value


def environment(extra=None):
    """This process's environment without its AGUI_* settings. A value of None in `extra` removes a variable."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGUI_")}
    merged = {**inherited, "PYTHONPATH": str(ROOT), **(extra or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


class Served:
    """A server process. `url` stays the same across restarts."""

    def __init__(self, command, folder, env):
        self.command = command
        self.folder = folder
        self.env = dict(env or {})
        self.port = 0
        self.process = None
        self._log = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def agent_url(self, name):
        return f"{self.url}/agents/{name}"

    def output(self):
        """All that the current process has written to stdout and stderr."""
        return self._log.read_text(errors="replace")

    def start(self):
        descriptor, name = tempfile.mkstemp(prefix="server-", suffix=".log", dir=self.folder)
        self._log = Path(name)
        with open(descriptor, "wb") as log:
            self.process = subprocess.Popen(
                [*self.command, "--port", str(self.port)],
                cwd=self.folder,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._is_up, "the server to start")

    def _is_up(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"The server exited with {self.process.returncode}:\n{self.output()}")
        announced = re.search(r"(?:listening|running) on http://\S+:(\d+)", self.output())
        if not announced:
            return False
        self.port = int(announced[1])
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/healthz", timeout=10).close()
        except urllib.error.HTTPError as answer:
            answer.close()
        except OSError:
            return False
        return True

    def terminate(self):
        """Send SIGTERM without waiting."""
        self.process.terminate()

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        """Send SIGTERM and wait for the exit."""
        self.terminate()
        return self.wait()

    def kill(self):
        """SIGKILL the server and its workers."""
        if self.process is not None and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.wait()

    def restart(self, env=None):
        """Stop if still running, then start on the same port and folder, with `env` laid over the earlier one."""
        self.stop()
        self.env.update(env or {})
        self.start()


@contextmanager
def serving(*arguments, source=None, env=None, folder=None, command=(*AGUI, "serve")):
    """Run `agui serve *arguments` until the block ends. With no arguments it serves the demo.

    `source` is written to app.py in the server's working folder, so pass "app.py:agent" with it. The server can import
    `tests.*`. For the proxy, pass `command=(*AGUI, "proxy")`.
    """
    with ExitStack() as stack:
        folder = Path(folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="agui-")))
        if source is not None:
            (folder / "app.py").write_text(textwrap.dedent(source))
        served = Served([*command, *map(str, arguments)], folder, env)
        stack.callback(served.kill)
        served.start()
        yield served
