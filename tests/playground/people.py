"""The office's server, and what its people do outside the page."""

import secrets
from contextlib import contextmanager

import httpx

from tests.support.serving import serving

CALLERS = ("ann", "bob", "manager")


def key_of(caller):
    return f"a-long-enough-key-for-{caller}"


class Office:
    def __init__(self, served, client):
        self.served = served
        self._client = client
        self._paid = served.folder / "paid"
        self._paid.write_text("")

    def paid(self):
        return self._paid.read_text().splitlines()

    def release(self):
        with self._paid.open("a") as file:
            print("release", file=file)

    def call(self, caller, method, path="", **options):
        headers = {"Authorization": f"Bearer {key_of(caller)}"}
        url = self.served.agent_url("office") + path
        return self._client.request(method, url, headers=headers, **options).raise_for_status()

    def ask(self, caller, text):
        """In a new thread, whose id it gives."""
        name = secrets.token_hex(6)
        messages = [{"id": "m", "role": "user", "content": text}]
        self.call(caller, "POST", json={"threadId": name, "runId": name, "messages": messages})
        return name

    def approve(self, caller, **payload):
        """The oldest item."""
        item = self.call(caller, "GET", "/interrupts").json()["interrupts"][0]
        answer = {"status": "resolved", "payload": {"approved": True, **payload}}
        self.call(caller, "POST", f"/interrupts/{item['id']}", json=answer)


@contextmanager
def serving_the_office():
    env = {"AGUI_DURABLE": "1", "AGUI_API_KEYS": ",".join(f"{caller}:{key_of(caller)}" for caller in CALLERS)}
    with serving("tests.playground.office:AGENTS", env=env) as served, httpx.Client(trust_env=False) as client:
        yield Office(served, client)
