"""Three real servers on one real store, and the things that go wrong with them."""

import signal
import socket
import sqlite3
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress

from tests.durable.replicas import SETTINGS, TARGET
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.serving import serving


class LossyLine:
    """Passes bytes between the servers and their database. It can lose replies to commands that were carried out."""

    def __init__(self, port):
        self.to_lose = 0
        self._far = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._far)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy, args=[near, far, False], daemon=True).start()
            self._copy(far, near, True)

    def _copy(self, source, target, lossy):
        with suppress(OSError):
            while data := source.recv(65536):
                if lossy and self.to_lose > 0:
                    self.to_lose -= 1
                    break
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Site:
    def __init__(self, servers, folder, database, line):
        self.servers, self.folder, self.suffered = servers, folder, Counter()
        self._database, self._line = database, line

    def faults(self):
        return [self.kill, self.freeze, *([self.lose_replies, self.restart] if self._database else [self.lock])]

    def kill(self, random):
        server = random.choice(self.servers)
        server.kill()
        server.start()

    def freeze(self, random):
        """For less than a lease, or for more."""
        process = random.choice(self.servers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(random.choice([1, 2, 9]))
        process.send_signal(signal.SIGCONT)

    def lose_replies(self, random):
        for _ in range(10):
            self._line.to_lose = random.randint(1, 3)
            time.sleep(0.1)
        self._line.to_lose = 0

    def restart(self, random):
        self._database.restart()

    def lock(self, random):
        with closing(sqlite3.connect(self.folder / "store.db", timeout=60, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            time.sleep(random.choice([1, 6]))


@contextmanager
def site(kind, folder):
    with ExitStack() as stack:
        url, database, line = f"sqlite:///{folder}/store.db", None, None
        if kind != "sqlite":
            database = stack.enter_context({"redis": RedisServer, "postgres": PostgresServer}[kind]())
            line = stack.enter_context(closing(LossyLine(database.port)))
            url = database.url.replace(f":{database.port}/", f":{line.port}/")
        env = SETTINGS | {"AGUI_STORE": url}
        yield Site(
            [stack.enter_context(serving(TARGET, env=env, folder=folder)) for _ in range(3)], folder, database, line
        )
