"""Random histories on three processes while things break, judged by the five rules. `make stress` runs them long."""

import json
import os
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import httpx
import pytest

from tests.durable.people import bearer
from tests.durable.replicas import call
from tests.durable.shop import notes
from tests.server.wire import answer, ask, events_of, http, text_of
from tests.stress.faults import site
from tests.support.serving import wait_until

ROUNDS = int(os.environ.get("AGUI_TEST_HISTORIES_ROUNDS", "1"))
"""In each, every kind of fault happens once."""
SEED = int(os.environ.get("AGUI_TEST_HISTORIES_SEED", "0"))
USERS = 4


class History:
    """One thread with one call. `pay` is for its requester to approve, and `refund` for the manager."""

    def __init__(self, place, random):
        self.place, self.random = place, random
        self.tool, self.order = random.choice(["pay", "refund"]), uuid.uuid4().hex
        self.body = ask(f"{self.tool} {self.order}")
        self.thread = f"shop/threads/{self.body['threadId']}"
        self.allowed, self.told, self.accepted = set(), [], False

    def send(self, method, path, body=None, who="ann", patience=2.0, **query):
        """To any server. None if the reply was lost, or the user did not wait for it."""
        url = f"{self.random.choice(self.place.servers).url}/agents/{path}"
        with suppress(httpx.HTTPError):
            return http.request(method, url, json=body, params=query, headers=bearer(who), timeout=patience)
        return None

    def run(self, body, **options):
        reply = self.send("POST", "shop", {**body, "runId": uuid.uuid4().hex}, **options)
        lines = reply.text.split("\n") if reply and reply.status_code == 200 else []
        events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
        self.told += [event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT"]
        return events

    def live(self):
        events = self.run(self.body)
        if not events or events[-1].get("outcome", {}).get("type") != "interrupt":
            return
        self.resume = answer(self.body, events)
        hold = self.place.folder / f"hold-{self.order}"
        hold.touch()
        threading.Timer(self.random.choice([0, 0.1, 1.5]), hold.unlink).start()
        moves = [self.in_chat] * 3 + [self.in_inbox] * 4 + [self.move_on]
        chosen = self.random.choices(moves, k=self.random.randint(1, 3))
        with ThreadPoolExecutor(self.random.choice([1, 3])) as pool:
            list(pool.map(lambda move: move(), chosen))

    def payload(self, who):
        edit = {"approved": True, "editedArgs": {"order": f"{self.order}-edited"}}
        payload = self.random.choice([{"approved": True}] * 4 + [{"approved": False}, edit])
        if payload["approved"] and who == {"pay": "ann", "refund": "manager"}[self.tool]:
            self.allowed.add(payload.get("editedArgs", {"order": self.order})["order"])
        return payload

    def in_chat(self):
        resume = [{**self.resume["resume"][0], "payload": self.payload("ann")}]
        self.run({**self.resume, "resume": resume}, patience=self.random.choice([0.02, 2]))

    def in_inbox(self):
        listed = self.send("GET", "shop/interrupts", threadId=self.body["threadId"])
        for item in listed.json().get("interrupts", ()) if listed else ():
            who = self.random.choice(["ann", "ann", "manager", "manager", "bob"])
            entry = {"status": "resolved", "payload": self.payload(who)}
            reply = self.send("POST", f"shop/interrupts/{item['id']}", entry, who)
            self.accepted |= reply is not None and reply.status_code == 202

    def move_on(self):
        said = {"id": uuid.uuid4().hex, "role": "user", "content": "never mind"}
        self.run({**self.body, "messages": [*self.resume["messages"], said]})

    def is_settled(self):
        """With no client's help, an accepted answer has an outcome, or is back in the inbox."""
        server = self.place.servers[0]
        thread = call(server, "GET", self.thread).json()
        has_result = any(message["role"] == "tool" for message in thread.get("messages", ()))
        return "activeRun" not in thread and (not self.accepted or has_result or thread.get("interrupts"))

    def is_answered_again(self):
        server = self.place.servers[0]
        messages = call(server, "GET", self.thread).json().get("messages", [])
        self.told += [message["content"] for message in messages if message["role"] == "tool"]
        for _ in range(2):
            said = {"id": uuid.uuid4().hex, "role": "user", "content": "hello"}
            body = {**self.body, "runId": uuid.uuid4().hex, "messages": [*messages, said]}
            events = events_of(call(server, "POST", "shop", body))
            self.told += [event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT"]
            if text_of(events).endswith("hello"):
                return True
        return False

    def judge(self, ran):
        mine = [order for order in ran if order.startswith(self.order)]
        story = f"{self.tool} {self.order} ran as {mine}; allowed {self.allowed}; told {self.told}"
        assert len(mine) <= 1, f"not once: {story}"
        assert set(mine) <= self.allowed, f"not what was shown, or not by someone who may: {story}"
        for text in self.told:
            if text.startswith(("paid", "refunded")):
                assert mine == [text.rpartition(": ")[2]], f"untrue: {story}"
            elif "unknown" not in text.lower() and "no record" not in text:
                assert not mine, f"untrue: {story}"
        return "unknown" if any("Outcome unknown" in text for text in self.told) else "ran" if mine else "not run"


@pytest.mark.timeout(300 + 60 * ROUNDS)
@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres"])
def test_the_five_rules_hold_while_things_break(kind, tmp_path):
    random, over, histories = Random(SEED), threading.Event(), []

    def user(seed):
        own = Random(seed)
        while not over.wait(0.1):
            histories.append(history := History(place, own))
            history.live()

    with site(kind, tmp_path) as place, ThreadPoolExecutor(USERS) as pool:
        users = [pool.submit(user, random.random()) for _ in range(USERS)]
        try:
            wait_until(lambda: notes("ran", tmp_path), "a first tool to run")
            for _ in range(ROUNDS):
                for fault in random.sample(place.faults(), k=len(place.faults())):
                    fault(random)
                    place.suffered[fault.__name__] += 1
                    time.sleep(random.random())
        finally:
            over.set()
        for finished in users:
            finished.result()
        wait_until(lambda: all(http.get(f"{one.url}/healthz").is_success for one in place.servers), "health")
        for history in histories:
            wait_until(history.is_settled, f"{history.thread} to settle")
        assert all(pool.map(History.is_answered_again, histories)), "a thread is stuck"
    ran = notes("ran", tmp_path)
    verdicts = Counter(history.judge(ran) for history in histories)
    print(f"\n{kind}, seed {SEED}: {len(histories)} histories {dict(verdicts)}, through {dict(place.suffered)}")
