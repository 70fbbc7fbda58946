"""A small AG-UI server that shares no code with ours. It is right, except for the flaws that it is given."""

import asyncio
import json
import uuid

from agui.conformance.scenarios.canned import call, event, result, text


class Refuse(Exception):
    pass


class FlawedServer:
    def __init__(self, *flaws):
        self.flaws = set(flaws)
        self.pauses = {}
        self.answers = {}
        self.payments = []

    async def __call__(self, scope, receive, send):
        assert scope["type"] == "http"
        headers = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
        try:
            request = self.read((await receive())["body"], dict(scope["headers"]))
            status, frames = 200, [f"data: {json.dumps(item)}\n\n".encode() for item in self.respond(request)]
        except (ValueError, KeyError):
            status, frames = (200 if "accepts-malformed" in self.flaws else 400), []
        if "rate-limited" in self.flaws and self.pauses:
            status, frames = 429, []
        if "bare-headers" in self.flaws:
            headers = {"content-type": "text/plain"}
        if "content-length" in self.flaws:
            headers["content-length"] = str(sum(map(len, frames)))
        if "buffers" in self.flaws:
            await asyncio.sleep(0.3)
            frames = [b"".join(frames)]
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        for frame in frames:
            await send({"type": "http.response.body", "body": frame, "more_body": True})
            if "slow" in self.flaws:
                await asyncio.sleep(0.1)
        if "crashes" in self.flaws:
            raise RuntimeError("crashed")
        if "hangs" in self.flaws:
            await receive()
        await send({"type": "http.response.body"})

    def read(self, body, headers):
        request = json.loads(body)
        if not isinstance(request["messages"], list) or ("hates-run-id" in self.flaws and b"x-run-id" in headers):
            raise ValueError
        if "rigid" in self.flaws:
            known = {"threadId", "runId", "messages", "tools", "context", "state", "forwardedProps"}
            roles = {message["role"] for message in request["messages"]}
            if request.pop("protocolVersion", "1.0") != "1.0" or set(request) != known or roles != {"user"}:
                raise ValueError
        return request

    def respond(self, request):
        ids = {"threadId": request["threadId"], "runId": request["runId"]}
        started = event("RUN_STARTED", protocolVersion="1.0", **ids)
        try:
            script, outcome = self.resume(request) if request.get("resume") else self.reply(request)
        except Refuse:
            closing = [] if "jams" in self.flaws else [event("RUN_FINISHED", outcome={"type": "cancelled"}, **ids)]
            return [started, *closing, event("RUN_ERROR", message="Refused.")]
        return [started, *script, event("RUN_FINISHED", outcome=outcome, **ids)]

    def refuse_if(self, condition, unless):
        if condition and unless not in self.flaws:
            raise Refuse

    def reply(self, request):
        calls, answered = calls_and_results(request)
        self.refuse_if(calls.keys() - answered, unless="skips-approvals")
        self.refuse_if(answered and "one-turn-only" in self.flaws, unless=None)
        count = {"pay": 1, "pay twice": 2}.get(request["messages"][-1]["content"], 0)
        if not count:
            return text(uuid.uuid4().hex, "Hello."), {"type": "success"}
        if "custom-interrupt" in self.flaws:
            return [event("CUSTOM", name="on_interrupt", value="Pay?")], {"type": "success"}
        names = [uuid.uuid4().hex for _ in range(count)]
        self.pauses |= dict.fromkeys(names, request["threadId"])
        binding = {"v": 1, "kind": "generic", "interruptedRunId": request["runId"], "generation": 0}
        interrupts = [
            {"id": name, "reason": "tool_call", "toolCallId": name}
            | (
                {}
                if "unbound" in self.flaws
                else {"metadata": {"tanstack:interruptBinding": binding | {"interruptId": name}}}
            )
            for name in names
        ]
        script = [item for name in names for item in call(name, "pay", '{"to":"Ada"}')]
        return script, {"type": "interrupt", "interrupts": interrupts}

    def resume(self, request):
        calls, stand_ins = calls_and_results(request)
        entries = {entry["interruptId"]: entry for entry in request["resume"] if entry["interruptId"] in self.pauses}
        self.refuse_if(calls.keys() - entries.keys(), unless="skips-approvals")
        self.refuse_if("needs-parent" in self.flaws and "parentRunId" not in request, unless=None)
        self.refuse_if("trusts-stand-ins" in self.flaws and stand_ins, unless=None)
        script = []
        if stand_ins and "keeps-stand-ins" not in self.flaws:
            script = [event("MESSAGES_SNAPSHOT", messages=[m for m in request["messages"] if m["role"] != "tool"])]
        for name, entry in entries.items():
            self.refuse_if("no-cancel" in self.flaws and entry["status"] == "cancelled", unless=None)
            approved = entry.get("payload", {"approved": False})["approved"]
            self.refuse_if(approved is None, unless=None)
            self.refuse_if(self.pauses[name] != request["threadId"], unless="stateless")
            self.refuse_if(calls[name] != {"to": "Ada"}, unless="stateless")
            self.refuse_if(self.answers.get(name, approved) != approved, unless="stateless")
            if approved and (name not in self.answers or "stateless" in self.flaws):
                self.payments.append(calls[name]["to"])
            self.answers[name] = approved
            script.append(result(name, f"Paid {calls[name]['to']}." if approved else "Not paid."))
        if "stops-at-denial" in self.flaws and not all(self.answers[name] for name in entries):
            return script, {"type": "cancelled"}
        return script[:1] if "first-of-batch" in self.flaws and not stand_ins else script, {"type": "success"}


def calls_and_results(request):
    messages = request["messages"]
    calls = {c["id"]: json.loads(c["function"]["arguments"]) for m in messages for c in m.get("toolCalls", ())}
    return calls, {message["toolCallId"] for message in messages if message["role"] == "tool"}
