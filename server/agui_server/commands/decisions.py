"""`agui decisions`: a durable server's audit trail, for a terminal, a program or a spreadsheet."""

import argparse
import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agui.protocol import codec
from agui_server.commands.remote import KEY_VARIABLE, Refused, RemoteServer, add_remote_flags, json_text, plain
from agui_server.errors import SetupError

if TYPE_CHECKING:
    from agui.durable.views import DecidedBatch

COLUMNS = (
    *("decidedAt", "agent", "requester", "decidedBy", "via", "cause", "toolName", "status", "approved", "edited"),
    *("outcome", "arguments", "editedArgs", "reason", "payload", "approvedBy", "editedBy", "deniedBy", "cancelledBy"),
    *("votes", "erased"),
    *("threadId", "runId", "batchId", "interruptId", "toolCallId", "grantId"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The key or token is read from {KEY_VARIABLE}. Exits with 1 if the server refuses, 2 on a mistake."
    add_remote_flags(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV, one row for each call")
    parser.add_argument("--since", metavar="TIME", help="from this date or time, such as 2026-01-31; UTC by default")
    parser.add_argument("--until", metavar="TIME", help="before this date or time")
    parser.add_argument("--tool", metavar="NAME", help="only batches with a call to this tool")
    parser.add_argument("--person", metavar="ID", help="only those that this caller asked for, decided or voted on")
    parser.add_argument("--thread", metavar="ID", help="only those of this thread")


def run(args: argparse.Namespace) -> int:
    if args.json and args.csv:
        raise SetupError("give --json or --csv, not both")
    server = RemoteServer(args.url, args.header)
    given = {"since": args.since, "until": args.until, "toolName": args.tool, "person": args.person}
    query = [(name, value) for name, value in (given | {"threadId": args.thread}).items() if value]
    try:
        entries: list[DecidedBatch] = [
            entry for agent in server.agents(args.agent) for entry in server.listed(agent, "decisions", query)
        ]
    except Refused as refusal:
        print(f"agui decisions: {plain(str(refusal))}", file=sys.stderr)
        return 1
    entries.sort(key=lambda entry: entry["decidedAt"], reverse=True)
    if args.csv:
        sys.stdout.buffer.write(_csv(entries).encode())
    elif args.json:
        print(json_text({"decisions": entries}, indent=2))
    else:
        print("\n".join(_line(row) for entry in entries for row in _rows(entry)) or "No decisions.")
    return 0


def _rows(entry: "DecidedBatch") -> Iterator[dict[str, str]]:
    for answer in entry["answers"]:
        fields = {**entry, **answer}
        votes = answer.get("votes", [])
        if votes and entry["decidedBy"]:  # The entry names the batch's last answerer, who may have had another call.
            fields["decidedBy"] = votes[-1]["by"]
        # An approval's payload has parts of its own; a question's answer is one value.
        if said := [item.get("payload") or {} for item in (*votes, answer) if "approved" in item]:
            fields |= {name: said[-1].get(name) for name in ("reason", "payload")}
            fields["editedArgs"] = next((part["editedArgs"] for part in said[::-1] if "editedArgs" in part), None)
            fields["edited"] = any(item.get("edited") for item in (*votes, answer))
        yield {name: _as_text(fields.get(name)) for name in COLUMNS}


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else codec.dumps_text(value)


def _line(row: dict[str, str]) -> str:
    verb = {"true": "approved", "false": "denied"}.get(row["approved"], row["status"])
    approvers = " and ".join(codec.loads(row["approvedBy"] or "[]"))
    who = f" by {approvers if approvers and verb == 'approved' else row['decidedBy']}" if row["decidedBy"] else ""
    call = " ".join(filter(None, [row["toolName"] or "(no call)", row["editedArgs"] or row["arguments"]]))
    notes = [
        row["editedArgs"] and " by ".join(filter(None, ["edited", row["editedBy"]])),
        row["grantId"] and "under a grant",
        row["cause"],
        verb != "approved" and approvers and f"approved by {approvers}",
        verb != "denied" and row["deniedBy"] and f"denied by {row['deniedBy']}",
        row["reason"],
    ]
    why = "".join(f" ({note})" for note in notes if note)
    return plain(f"{row['decidedAt']}  {row['outcome']:7}  {call} for {row['requester']}: {verb}{who}{why}")


def _csv(entries: list["DecidedBatch"]) -> str:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    writer.writerows(map(_cell, row.values()) for entry in entries for row in _rows(entry))
    return text.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet takes some cells for formulas even in quotes, and a terminal obeys control characters."""
    text = _CONTROL.sub(lambda letter: ascii(letter[0])[1:-1], text)
    first = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if first in ("=", "+", "-", "@", "'") or text.startswith(("\t", "\r", "\n")) else text
