"""`agui interrupts`: a durable server's inbox, from a terminal."""

import argparse
import json
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

from agui.protocol import codec
from agui_server.errors import SetupError

if TYPE_CHECKING:
    from agui.durable.views import InboxBatch, InboxItem

TIMEOUT_SECONDS = 60
KEY_VARIABLE = "AGUI_INBOX_KEY"


class Refused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{message} ({code})")
        self.code = code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The API key is read from {KEY_VARIABLE}. Exits with 1 if the server refuses, and 2 on a mistake."
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        sub = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=parser.epilog)
        default_url = os.environ.get("AGUI_URL") or "http://127.0.0.1:8000"
        sub.add_argument("--url", default=default_url, help="the server, or AGUI_URL (%(default)s)")
        sub.add_argument("--agent", metavar="NAME", help="only this agent; otherwise all of the server's")
        sub.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="send this too")
        sub.add_argument("--json", action="store_true", help="print JSON")
        if name != "list":
            sub.add_argument("ids", nargs="+", metavar="ID", help="an interrupt, or all those of one batch")
            sub.add_argument("--reason", metavar="TEXT", help="kept with the decision; the model is told of a denial's")
            sub.add_argument("--payload", type=_json, metavar="JSON", help="the value that the approval asks for")
        return sub

    listing = action("list", "list the open interrupts")
    listing.add_argument("--thread", metavar="ID", help="only those of this thread")
    listing.add_argument("--run", metavar="ID", help="only those of this run")
    listing.add_argument("--context", action="append", default=[], metavar="NAME=VALUE", help="only with this context")
    approve = action("approve", "approve calls, which then run")
    approve.add_argument("--edit", type=_json, metavar="JSON", help="run the call with these arguments instead")
    approve.add_argument("--deny", action="append", default=[], metavar="ID", help="but deny this one of the batch")
    action("deny", "deny calls")


def run(args: argparse.Namespace) -> int:
    server = _Server(args.url, args.header)
    try:
        agents = server.agents(args.agent)
        result = _list(server, agents, args) if args.action == "list" else _answer(server, agents, args)
    except Refused as refusal:
        print(f"agui interrupts: {_plain(str(refusal))}", file=sys.stderr)
        return 1
    print(result)
    return 0


def _list(server: "_Server", agents: list[str], args: argparse.Namespace) -> str:
    query = [(name, value) for name, value in (("threadId", args.thread), ("runId", args.run)) if value]
    for pair in args.context:
        name, equals, value = pair.partition("=")
        if not equals:
            raise SetupError("--context must be NAME=VALUE")
        query.append((f"context.{name}", value))
    items = [item for agent in agents for item in server.interrupts(agent, query)]
    if args.json:
        return _text({"interrupts": items}, indent=2)
    return "\n\n".join(map(_describe, items)) or "No open interrupts."


def _describe(item: "InboxItem") -> str:
    metadata = item.get("metadata", {})
    lines = [f"{item['id']}  {item.get('message') or item['reason']}"]
    if "toolName" in metadata:
        lines.append(f"  {metadata['toolName']} {_text(metadata.get('input'), ensure_ascii=False)}")
    lines.append(f"  {item['agent']}, for {item['requester']}, thread {item['threadId']}, until {item['deadline']}")
    if not item["canAnswer"]:
        lines.append("  It needs another approver.")
    return "\n".join(map(_plain, lines))


def _answer(server: "_Server", agents: list[str], args: argparse.Namespace) -> str:
    approving = args.action == "approve"
    edit = args.edit if approving else None
    if edit is not None and len(args.ids) > 1:
        raise SetupError("--edit is for one interrupt")
    given = {"approved": approving, "reason": args.reason, "payload": args.payload, "editedArgs": edit}
    payloads = {key: {name: value for name, value in given.items() if value is not None} for key in args.ids}
    denied = args.deny if approving else []
    if payloads.keys() & denied:
        raise SetupError("an interrupt cannot be both approved and denied")
    payloads |= {key: {"approved": False, **({"reason": args.reason} if args.reason else {})} for key in denied}
    path, item = server.find(agents, args.ids[0])
    batch = {member["id"]: member for member in item["batch"]}
    if batch.keys() != payloads.keys():
        listed = "\n\n".join(map(_describe, batch.values()))
        raise SetupError(f"one batch is answered at a time, and all of it together. Name each of these:\n\n{listed}")
    kinds = {member["metadata"].get("agui:binding", {}).get("kind") for member in batch.values()}
    if "question" in kinds:
        raise SetupError(f"this is a question, not an approval. POST its answer to {path}")
    resume = [{"interruptId": name, "status": "resolved", "payload": payload} for name, payload in payloads.items()]
    resumed = server.call(path, {"resume": resume})
    if args.json:
        return json.dumps(resumed)
    decided = f"Approved {len(set(args.ids))}, denied {len(set(denied))}" if denied else "Approved"
    decided = decided if approving else "Denied"
    return _plain(f"{decided}. Thread {resumed['threadId']} goes on as run {resumed['runId']}.")


class _Server:
    def __init__(self, url: str, headers: list[str]) -> None:
        if not url.startswith(("http://", "https://")) or "@" in urlsplit(url).netloc:
            raise SetupError("--url must start with http:// or https://, and hold no credentials")
        self._url, _, self._named = url.rstrip("/").partition("/agents/")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        for name, colon, value in (line.partition(":") for line in headers):
            if not colon:
                raise SetupError("--header must be NAME: VALUE")
            self._headers[name.strip().title()] = value.strip()
        if not all((name + value).isascii() and (name + value).isprintable() for name, value in self._headers.items()):
            raise SetupError(f"{KEY_VARIABLE} and each --header must be printable ASCII")
        local = urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if local else None))

    def agents(self, only: str | None) -> list[str]:
        """Their paths."""
        listing = self.call("/agents")
        if not listing.get("durable"):
            raise SetupError("this server has no inbox. Start it with AGUI_DURABLE=1")
        if only is None and self._named:
            return [f"/agents/{self._named}"]
        names = [only] if only else [agent["name"] for agent in listing["agents"]]
        return [f"/agents/{quote(name, safe='')}" for name in names]

    def interrupts(self, agent: str, query: list[tuple[str, str]]) -> Iterator["InboxItem"]:
        cursor = ""
        while True:
            page = self.call(f"{agent}/interrupts?{urlencode([*query, ('limit', 200), ('cursor', cursor)])}")
            yield from page["interrupts"]
            if not (cursor := page.get("nextCursor", "")):
                return

    def find(self, agents: list[str], interrupt_id: str) -> tuple[str, "InboxBatch"]:
        *others, last = [f"{agent}/interrupts/{quote(interrupt_id, safe='')}" for agent in agents]
        for path in others:
            try:
                return path, self.call(path)
            except Refused as refusal:
                if refusal.code != "unknown-interrupt":
                    raise
        return last, self.call(last)

    def call(self, path: str, body: object = None) -> Any:
        request = urllib.request.Request(self._url + path, None if body is None else codec.dumps(body))
        for name, value in {"Content-Type": "application/json", **self._headers}.items():
            request.add_unredirected_header(name, value)  # A redirect must not carry the key elsewhere.
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                return codec.loads_exact(response.read())
        except urllib.error.HTTPError as error:
            raise _refusal(error) from None
        except (OSError, HTTPException) as error:
            raise SetupError(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from None
        except ValueError:
            raise SetupError(f"{self._url} does not answer as an agui server does") from None


def _refusal(answer: urllib.error.HTTPError) -> Refused:
    with answer:
        try:
            error = json.load(answer)["error"]
            hint = f". Set {KEY_VARIABLE}" if answer.code == 401 else ""
            return Refused(error["code"], error["message"] + hint)
        except (ValueError, LookupError, TypeError):
            return Refused(f"http-{answer.code}", "The server refused the request.")


def _json(text: str) -> object:
    try:
        return codec.loads_exact(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None


def _text(value: object, *, indent: int | None = None, ensure_ascii: bool = True) -> str:
    """Spaced for reading, unless that would round a number: only the compact encoder writes exact digits."""
    if codec.Number in map(type, codec.leaves(value)):
        text = codec.dumps_text(value)
        return re.sub(r"[^ -~]", lambda letter: json.dumps(letter[0])[1:-1], text) if ensure_ascii else text
    return json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)


def _plain(text: str) -> str:
    """A model wrote the arguments, and must not be able to redraw the approver's terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
