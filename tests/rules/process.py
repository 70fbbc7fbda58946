"""One server process, and what can go wrong with it. It is reached only over ASGI."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from agui.durable import records
from agui.stores import Store, StoreError
from agui_server import Server
from tests.rules import desk
from tests.rules.facts import STRANGER, VOTERS

KEYS = {who: f"the-key-of-{who}" for who in (*VOTERS, STRANGER)}


@dataclass(frozen=True)
class Mishap:
    """What goes wrong during a request.

    stop          the client leaves, and in durable mode cancels the run
    die           the process dies, and another takes its place
    shut-down     the process is told to end, and another takes new requests
    refuse-write  the store fails before a write
    lose-reply    the store fails after a write
    overlap       nothing, but the next move does not wait
    """

    kind: str
    at: int | str = 0
    """After how many steps (for the store's faults: writes), or "tool" for once a tool has started."""
    outage: float = 0
    """Seconds for which the store then stays down."""
    hurry: bool = False
    """The next move comes at once."""


class Process:
    def __init__(self, world, deploy):
        self.world, self.facts, self.now = world, world.facts, world.clock.now
        self.deploy = deploy
        self.dead = self.has_served = False
        self.busy = 0
        self.down_until = 0
        self._armed = None
        self.server = Server(
            desk.proxied(deploy) if self.facts.proxied else world.make_agent(deploy),
            store=Connection(self, world.store),
            secret=f"the key that the processes of release {deploy.key} share",
            api_keys=KEYS,
            durable=self.facts.durable,
            auditor=(lambda caller: caller.id == STRANGER) if world.audited else None,
            audit_retention=world.audit_retention,
            dialect=world.dialect,
            playground=False,
        )

    def arm(self, mishap, strike=None):
        self._armed, self._strike, self._steps, self._starts = mishap, strike, 0, len(self.facts.starts)

    def _is_due(self, *kinds):
        mishap = self._armed
        if mishap is None or mishap.kind not in kinds:
            return None
        self._steps += 1
        if not (len(self.facts.starts) > self._starts if mishap.at == "tool" else self._steps > mishap.at):
            return None
        self._armed = None
        self._strike()
        return mishap

    async def step(self):
        """Comes before all that the process does to the outside. A dead one gets no further."""
        self._is_due("stop", "die", "shut-down", "overlap")
        await asyncio.sleep(0.001)
        if self.dead:
            await asyncio.Future()

    @contextmanager
    def working(self):
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    async def use_store(self, operation, *, writes):
        await self.step()
        if self.now() < self.down_until:
            raise StoreError("the store is down")
        if writes and (fault := self._is_due("refuse-write", "lose-reply")):
            self.down_until = self.now() + fault.outage
            self.facts.losses.append(("store", self.now(), self.down_until + 1))
            if fault.kind == "lose-reply":
                await operation()
            raise StoreError("the connection was lost")
        return await operation()

    async def http(self, who, method, path, body=None, *, query=(), on_event=None, left=None):
        """(status, JSON or None, whether the response came whole). The client is gone once `left` is set."""
        self.has_served = True
        left, done = left or asyncio.Event(), asyncio.Event()
        inbound = [{"type": "http.request", "body": b"" if body is None else json.dumps(body).encode()}]
        status, streams, pending = None, False, b""

        async def receive():
            if inbound:
                return inbound.pop()
            await left.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            nonlocal status, streams, pending
            if self.dead or left.is_set():
                return
            if message["type"] == "http.response.start":
                status, streams = (
                    message["status"],
                    b"event-stream" in dict(message["headers"]).get(b"content-type", b""),
                )
                return
            pending += message.get("body", b"")
            if streams:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    if line.startswith(b"data:"):
                        on_event(json.loads(line[5:]))
            if not message.get("more_body"):
                done.set()

        path = f"/agents/desk{path}"
        headers = {"host": "localhost", "content-type": "application/json", "authorization": f"Bearer {KEYS[who]}"}
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "1.1",
            "scheme": "http",
            "method": method,
            "path": path,
            "raw_path": path.encode(),
            "root_path": "",
            "query_string": urlencode(query).encode(),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            "client": ("127.0.0.1", 50000),
            "server": ("127.0.0.1", 80),
        }
        serving = self.world.spawn(self.server(scope, receive, send))
        waits = [asyncio.ensure_future(event.wait()) for event in (done, left)]
        await asyncio.wait([serving, *waits], return_when=asyncio.FIRST_COMPLETED)
        for waiting in waits:
            waiting.cancel()
        if serving.done():
            serving.result()
        return status, json.loads(pending) if pending and done.is_set() and not streams else None, done.is_set()


def _through_the_process(name, *, writes):
    def method(self, *args, **options):
        return self._process.use_store(lambda: getattr(self._store, name)(*args, **options), writes=writes)

    return method


class Connection(Store):
    """One process's way to the store that all share."""

    def __init__(self, process, store):
        self._process, self._store = process, store

    get, read, members, ping = (_through_the_process(name, writes=False) for name in ("get", "read", "members", "ping"))
    _write, append, drop, index, unindex = (
        _through_the_process(name, writes=True) for name in ("write", "append", "drop", "index", "unindex")
    )

    def write(self, entries, **options):
        for key, entry in entries.items():
            if entry and key.startswith("accepted:"):
                self._process.world.note_inbox_run(self._process, records.decode(entry.value))
        return self._write(entries, **options)

    async def close(self):
        pass
