"""A chat completions endpoint that is as strict as a real one, and splits its chunks in each way that providers do.

The user's latest message is its script, as words: `refund:20`, `lookup` and `confetti` are calls to make together,
`preamble` is text before them, `fail` and `fail-after` are errors before and after them, and `split:NAME` picks one of
`SPLITS`. It takes images, and refuses PDFs.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SPLITS = ("apart", "whole", "head", "tail", "together", "interleaved")
HANDOFF = "transfer_to_desk"
ROUTE = "Route"


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def heard(self):
        """The user's messages in the latest request."""
        return _said(self.requests[-1]["messages"])


def text_of(content):
    """The first line of text, which leaves out any note about an attachment."""
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    return text.partition("\n")[0]


def _said(messages):
    """Microsoft sends each part as a message of its own."""
    texts = [text_of(one["content"]) for one in messages if one["role"] == "user"]
    return [text for text in texts if text and not text.startswith("[Attached")]


def calls_in(script):
    known = {"lookup": ("lookup_order", {"order_id": "A1"}), "confetti": ("confetti", {"colour": "red"})}
    calls = []
    for word in script.split():
        if word.startswith("refund:"):
            calls.append(("issue_refund", {"order_id": "A1", "amount": int(word[7:])}))
        elif word in known:
            calls.append(known[word])
    return calls


def _is_paired(messages):
    owed = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return False
            owed.remove(message["tool_call_id"])
        elif owed and not message.get("tool_calls"):
            return False
        else:
            owed += [call["id"] for call in message.get("tool_calls") or ()]
    return not owed


def _reply(request):
    """Text and calls, or None for an error."""
    messages = request["messages"]
    parts = [part for one in messages if isinstance(one.get("content"), list) for part in one["content"]]
    if any(part["type"] == "file" for part in parts) or not _is_paired(messages):
        return None
    turn = max(at for at, one in enumerate(messages) if one["role"] == "user")
    script = _said(messages)[-1]
    words, offered = script.split(), [tool["function"]["name"] for tool in request.get("tools") or ()]
    if offered == [ROUTE]:
        return "", [(ROUTE, {"team": "desk"})]
    if HANDOFF in offered:
        return "", [(HANDOFF, {})]
    made = [call["function"]["name"] for one in messages[turn:] for call in one.get("tool_calls") or ()]
    if set(made) - {HANDOFF}:
        return None if "fail-after" in words else (f"Done with {words[0]}.", [])
    if "fail" in words:
        return None
    calls = calls_in(script)
    return ("One moment." if "preamble" in words else "", calls) if calls else (f"Reply to {words[0]}.", [])


def _deltas(text, calls, split):
    def start(at, arguments):
        function = {"name": calls[at][0], "arguments": arguments}
        return {"index": at, "id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}

    def more(at, arguments):
        return {"index": at, "function": {"arguments": arguments}}

    pieces = []
    for at, (_, arguments) in enumerate(calls):
        whole = json.dumps(arguments, separators=(",", ":"))
        if split in ("whole", "together"):
            pieces.append([start(at, whole)])
        elif split == "head":
            pieces.append([start(at, whole[:5]), more(at, whole[5:])])
        else:
            pieces.append([start(at, ""), more(at, whole[:5]), more(at, whole[5:])])
    if split == "together":
        chunks = [[piece[0] for piece in pieces]] if pieces else []
    else:
        chunks = [[one] for group in (zip(*pieces, strict=True) if split == "interleaved" else pieces) for one in group]
    said = [{"content": text[:4]}, {"content": text[4:]}] if text else []
    return [{"role": "assistant"}, *said, *({"tool_calls": chunk} for chunk in chunks)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        reply = _reply(request)
        if reply is None:
            self._send(400, "application/json", json.dumps({"error": {"message": "refused"}}))
            return
        script = next((word for word in self.server.heard()[-1].split() if word.startswith("split:")), "split:apart")
        deltas, reason = _deltas(*reply, script[6:]), "tool_calls" if reply[1] else "stop"
        if not (script == "split:tail" and reply[1]):  # There the finish reason comes with the last arguments.
            deltas.append({})
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choices = [{"index": 0, "delta": one, "finish_reason": reason if one is deltas[-1] else None} for one in deltas]
        frames = [json.dumps(envelope | {"choices": [choice]}) for choice in choices]
        self._send(200, "text/event-stream", "".join(f"data: {frame}\n\n" for frame in [*frames, "[DONE]"]))

    def _send(self, status, kind, body):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass
