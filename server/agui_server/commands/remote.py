"""What the commands that read a durable server share: its flags, its requests, and printing what it says."""

import argparse
import json
import os
import re
import urllib.error
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

from agui.protocol import codec
from agui_server.errors import SetupError

if TYPE_CHECKING:
    from agui.durable.views import InboxBatch

TIMEOUT_SECONDS = 60
KEY_VARIABLE = "AGUI_INBOX_KEY"


class Refused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{message} ({code})")
        self.code = code


def add_remote_flags(parser: argparse.ArgumentParser) -> None:
    default_url = os.environ.get("AGUI_URL") or "http://127.0.0.1:8000"
    parser.add_argument("--url", default=default_url, help="the server, or AGUI_URL (%(default)s)")
    parser.add_argument("--agent", metavar="NAME", help="only this agent; otherwise all of the server's")
    parser.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="send this too")
    parser.add_argument("--json", action="store_true", help="print JSON")


class RemoteServer:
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

    def listed(self, agent: str, what: str, query: list[tuple[str, str]]) -> Iterator[Any]:
        cursor = ""
        while True:
            page = self.call(f"{agent}/{what}?{urlencode([*query, ('limit', 200), ('cursor', cursor)])}")
            yield from page[what]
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

    def call(self, path: str, body: object = None, *, method: str | None = None) -> Any:
        request = urllib.request.Request(self._url + path, None if body is None else codec.dumps(body), method=method)
        for name, value in {"Content-Type": "application/json", **self._headers}.items():
            request.add_unredirected_header(name, value)  # A redirect must not carry the key elsewhere.
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                return codec.loads_exact(response.read()) if response.status != 204 else None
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


def json_text(value: object, *, indent: int | None = None, ensure_ascii: bool = True) -> str:
    """Spaced for reading, unless that would round a number: only the compact encoder writes exact digits."""
    if codec.Number in map(type, codec.leaves(value)):
        text = codec.dumps_text(value)
        return re.sub(r"[^ -~]", lambda letter: json.dumps(letter[0])[1:-1], text) if ensure_ascii else text
    return json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)


def plain(text: str) -> str:
    """A model wrote the arguments, and must not be able to redraw the approver's terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
