"""A real PostgreSQL on a free loopback port, which a test can kill, freeze and restart, and a PgBouncer before it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.redis_server import free_port

# Neither program runs as root.
AS_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def find(program):
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join([*folders, os.environ["PATH"]])) or pytest.skip(
        f"needs {program}"
    )


class Daemon:
    def __init__(self):
        self._process = None
        self._folder = Path(tempfile.mkdtemp(prefix="agui-postgres-"))
        if AS_USER:
            shutil.chown(self._folder, AS_USER["user"])
        self.port = free_port()
        self.url = f"postgresql://agui@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    def _launch(self, command, ready):
        log = self._folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self._folder, **AS_USER)
        deadline = time.monotonic() + 60
        while not ready(log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def restart(self):
        self.kill()
        self.start()


class PostgresServer(Daemon):
    """`with PostgresServer() as postgres: open_store(postgres.url)`. `settings` are such as "fsync=off"."""

    def __init__(self, *settings):
        self._program = find("postgres")
        super().__init__()
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=16MB", *settings]
        self._data = self._folder / "data"
        options = ["--username=agui", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([find("initdb"), *options, self._data], check=True, capture_output=True, cwd="/", **AS_USER)

    def start(self):
        """Start, or start again on the same port with the same data."""
        settings = [f"--{setting}" for setting in self._settings]
        self._launch(
            [self._program, "-D", self._data, "-p", str(self.port), *settings], lambda log: "ready to accept" in log
        )

    def kill(self):
        """An immediate shutdown, which writes nothing out: the next start recovers as from a crash."""
        if self._process is not None:
            self.thaw()
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def freeze(self):
        """Keep connections open but answer nothing, as behind a broken network."""
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        self._process.send_signal(number)
        children = subprocess.run(["pgrep", "-P", str(self._process.pid)], capture_output=True, text=True).stdout
        for child in children.split():
            with suppress(ProcessLookupError):
                os.kill(int(child), number)

    def sql(self, statement):
        """The rows, as psql prints them."""
        command = [find("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url]
        done = subprocess.run(command, input=statement, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()


class PgBouncer(Daemon):
    """In transaction mode, with so few sessions that every client is moved between them."""

    def __init__(self, postgres):
        self._program = find("pgbouncer")
        super().__init__()
        (self._folder / "users").write_text('"agui" ""\n')
        (self._folder / "settings.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )

    def start(self):
        self._launch([self._program, "settings.ini"], lambda log: self._listens())

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None
