"""A durable server in this process, and its callers."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager

from agui.protocol.fold import Fold
from agui.stores import MemoryStore, StoreError
from agui_server import Server
from tests.durable.shop import PEOPLE, everything
from tests.server.wire import SECRET, ask, events_of, in_process


def bearer(name):
    return {"Authorization": f"Bearer {PEOPLE[name]}"}


def frames_of(lines):
    """Each event with its SSE id."""
    number = None
    for line in lines:
        if line.startswith("id: "):
            number = int(line[4:])
        elif line.startswith("data: "):
            yield number, json.loads(line[6:])
            number = None


def frames(response):
    assert response.status_code == 200, response.text
    return list(frames_of(response.text.split("\n")))


async def eventually(check):
    """Poll a function, sync or async, until its value is true."""
    async with asyncio.timeout(60):
        while True:
            value = check()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)


class Switched(MemoryStore):
    """A store that can be turned off, and that keeps count."""

    down = False
    written = 0
    appends = 0

    def _check(self):
        if self.down:
            raise StoreError("switched off")

    async def get(self, keys):
        self._check()
        return await super().get(keys)

    async def write(self, entries, *, expect=None):
        self._check()
        self.written += sum(len(entry.value) for entry in entries.values() if entry)
        return await super().write(entries, expect=expect)

    async def append(self, *arguments):
        self._check()
        self.appends += 1
        await super().append(*arguments)

    def everything(self):
        values = [value for key in self._values.items if (value := self._values.get(key))]
        return b"\n".join(values + [chunk for log, _ in self._logs.items.values() for _, chunk in log]).decode()


class Person:
    def __init__(self, client, name, agent="shop"):
        self._client, self._name, self._base = client, name, f"/agents/{agent}"

    def at(self, agent):
        return Person(self._client, self._name, agent)

    def call(self, method, path="", body=None, headers=(), **query):
        headers = bearer(self._name) | dict(headers)
        return self._client.request(method, self._base + path, json=body, params=query, headers=headers)

    async def get(self, path="", **query):
        response = await self.call("GET", path, **query)
        assert response.status_code == 200, response.text
        return response.json()

    async def inbox(self, **query):
        return (await self.get("/interrupts", **query))["interrupts"]

    def decide(self, item, payload=True):
        return self.call("POST", f"/interrupts/{item['id']}", {"status": "resolved", "payload": payload})

    def tab(self, thread=None, messages=(), interrupts=()):
        return Tab(self, thread or uuid.uuid4().hex, messages, interrupts)

    async def reload(self, thread):
        restored = await self.get(f"/threads/{thread}")
        return self.tab(thread, restored["messages"], restored["interrupts"])

    async def on_record(self, body):
        """Wait for the last write of a run whose stream has ended."""

        async def ended():
            return (await self.call("POST", "/cancel", body)).json()["status"] == "ended"

        await eventually(ended)

    async def settled(self, thread):
        """The stored thread, once no run is active."""

        async def idle():
            restored = await self.get(f"/threads/{thread}")
            return "activeRun" not in restored and restored

        return await eventually(idle)


class Tab:
    """Holds a history as the reference client does."""

    def __init__(self, person, thread, messages, interrupts):
        self.person, self.thread, self.messages, self.interrupts = person, thread, list(messages), list(interrupts)
        self.path = f"/threads/{thread}"

    def copy(self):
        return self.person.tab(self.thread, self.messages, self.interrupts)

    def say(self, text, **fields):
        return self._run(self.messages + ask(text)["messages"], **fields)

    def answer(self, payload=True):
        entry = {"status": "cancelled"} if payload is None else {"status": "resolved", "payload": payload}
        return self._run(self.messages, resume=[{"interruptId": item["id"], **entry} for item in self.interrupts])

    async def _run(self, messages, **fields):
        self.body = ask(threadId=self.thread, messages=messages, **fields)
        self.events = events_of(await self.person.call("POST", body=self.body))
        fold = Fold(messages)
        for event in self.events:
            fold.apply(event)
        self.messages, self.code = fold.messages(), self.events[-1].get("code")
        self.interrupts = self.events[-1].get("outcome", {}).get("interrupts", [])
        return self

    @property
    def text(self):
        return self.messages[-1].get("content")

    async def checkpoints(self):
        return (await self.person.get(f"{self.path}/checkpoints"))["checkpoints"]


class World:
    def __init__(self, server, client, store):
        self.server, self.client, self.store = server, client, store
        self.ann, self.bob, self.manager = (Person(client, name) for name in PEOPLE)


def returning_with_the_response(app, calls):
    """httpx waits for an application to return, which ours does only once a run's background work is over."""

    async def wrapped(scope, receive, send):
        complete = asyncio.get_running_loop().create_future()

        async def watched_send(message):
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                complete.set_result(None)

        calls.append(call := asyncio.create_task(app(scope, receive, watched_send)))
        await asyncio.wait([call, complete], return_when=asyncio.FIRST_COMPLETED)

    return wrapped


@asynccontextmanager
async def durable(*agents, store=None, **options):
    store = store or Switched()
    options = {"api_keys": PEOPLE, "secret": SECRET, **options}
    server = Server(*agents or everything, durable=True, store=store, shutdown_grace=2, **options)
    calls = []
    try:
        async with in_process(returning_with_the_response(server, calls)) as client:
            yield World(server, client, store)
    finally:
        await server.close()
        await asyncio.gather(*calls)
