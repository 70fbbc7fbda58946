"""A real Redis or Valkey on a free loopback port, which a test can kill, freeze and restart."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """`with RedisServer() as redis: open_store(redis.url)`. Skips the test where there is no Redis.

    It is set up as the run-once promise needs. `options` are further redis-server arguments.
    """

    READY = "Ready to accept connections"

    def __init__(self, *options):
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if self._program is None:
            pytest.skip("needs redis-server or valkey-server on PATH")
        self._options = options
        self._process = None
        self._folder = Path(tempfile.mkdtemp(prefix="agui-redis-"))
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    def _arguments(self):
        return ["--save", "", "--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0"]

    def start(self):
        """Start, or start again on the same port with the same data."""
        log = self._folder / "log"
        log.write_text("")
        self._process = subprocess.Popen(
            [
                *(self._program, *self._arguments()),
                *("--bind", "127.0.0.1", "--port", str(self.port), "--dir", self._folder, "--logfile", log),
                *self._options,
            ]
        )
        deadline = time.monotonic() + 30
        while self.READY not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Redis did not start:\n{log.read_text()}")
            time.sleep(0.01)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def kill(self):
        """As `kill -9`."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        """Keep connections open but answer nothing, as behind a broken network."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def command(self, *words):
        import redis

        with redis.Redis(host="127.0.0.1", port=self.port, protocol=2) as client:
            return client.execute_command(*words)


class Sentinel(RedisServer):
    """Watches `primary` under the name "main", and decides alone."""

    READY = "+monitor"

    def __init__(self, primary, *lines):
        super().__init__()
        watch = [f"sentinel monitor main 127.0.0.1 {primary.port} 1", "sentinel down-after-milliseconds main 2000"]
        (self._folder / "sentinel.conf").write_text("\n".join([*watch, "sentinel failover-timeout main 5000", *lines]))

    def _arguments(self):
        return [self._folder / "sentinel.conf", "--sentinel"]
