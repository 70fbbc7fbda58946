"""A thread at the level of the wire, where a test can send what no real client would."""

import copy
import json
import uuid

import aiohttp

from agui.conformance import assert_conformant
from agui.protocol.fold import Fold

APPROVE = {"status": "resolved", "payload": {"approved": True}}
DENY = {"status": "resolved", "payload": {"approved": False}}
CANCEL = {"status": "cancelled"}


def answer(payload):
    return {"status": "resolved", "payload": payload}


def edit(**arguments):
    return answer({"approved": True, "editedArgs": arguments})


def user(text):
    return {"id": uuid.uuid4().hex, "role": "user", "content": text}


def call_message(call_id, name="issue_refund", **arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"id": uuid.uuid4().hex, "role": "assistant", "toolCalls": [call]}


def result_message(call_id, content):
    return {"id": uuid.uuid4().hex, "role": "tool", "toolCallId": call_id, "content": content}


def over_http(url, caller="ann"):
    async def post(request):
        headers = {"authorization": f"Bearer key-of-{caller}"}
        async with aiohttp.request("POST", url, json=request, headers=headers) as response:
            body = await response.text()
            assert response.status == 200, body
        return [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")]

    return post


class Reply:
    def __init__(self, events):
        self.events = events
        self.types = [event["type"] for event in events]
        self.text = "".join(event["delta"] for event in self.of("TEXT_MESSAGE_CONTENT"))
        self.results = [event["content"] for event in self.of("TOOL_CALL_RESULT")]
        self.statuses = [event.get("metadata", {}).get("agui:status", "ok") for event in self.of("TOOL_CALL_RESULT")]
        self.error = next(iter(self.of("RUN_ERROR")), None)
        self.code = self.error and self.error.get("code")
        self.outcome = next((event["outcome"] for event in self.of("RUN_FINISHED") if event.get("outcome")), {})
        self.interrupts = self.outcome.get("interrupts", [])

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def __repr__(self):
        return "\n".join(json.dumps(event)[:400] for event in self.events)


class Thread:
    def __init__(self, post, **fields):
        self.post = post
        self.fields = {"threadId": uuid.uuid4().hex, "tools": [], "context": [], **fields}
        self.messages = []
        self.interrupts = []
        self.state = None

    def copy(self, post=None, **fields):
        """The thread as it stands, for a second tab or a replay."""
        other = Thread(post or self.post, **self.fields | fields)
        other.messages, other.interrupts = copy.deepcopy((self.messages, self.interrupts))
        return other

    async def send(self, text, *answers, **fields):
        self.messages.append(user(text))
        return await self.resume(*answers, **fields)

    async def resume(self, *answers, **fields):
        resume = [{"interruptId": one["id"], **entry} for one, entry in zip(self.interrupts, answers, strict=False)]
        request = {**self.fields, "runId": uuid.uuid4().hex, "messages": self.messages, "resume": resume, **fields}
        reply = Reply(await self.post(request))
        assert_conformant(reply.events, request=request)
        fold = Fold(request["messages"], request.get("state"))
        for event in reply.events:
            fold.apply(event)
        self.messages, self.state = fold.messages(), fold.state
        if reply.outcome:
            self.interrupts = reply.interrupts
        return reply

    @property
    def calls(self):
        return [call for message in self.messages for call in message.get("toolCalls", ())]

    def results_of(self, call):
        return [message["content"] for message in self.messages if message.get("toolCallId") == call["id"]]
