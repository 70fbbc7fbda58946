"""`agui interrupts`: a durable server's inbox, from a terminal."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from agui.protocol import codec
from agui_server.commands.remote import KEY_VARIABLE, Refused, RemoteServer, add_remote_flags, json_text, plain
from agui_server.errors import SetupError

if TYPE_CHECKING:
    from agui.durable.views import InboxItem
    from agui.protocol.wire import JsonObject

_VERBS = ("edited", "denied", "cancelled")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The API key is read from {KEY_VARIABLE}. Exits with 1 if the server refuses, and 2 on a mistake."
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        sub = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=parser.epilog)
        add_remote_flags(sub)
        if name in ("approve", "deny"):
            sub.add_argument(
                "ids", nargs="+", metavar="ID", help="an interrupt, or all that you can answer of one batch"
            )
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
    approve.add_argument(
        "--remember", action="store_true", help="approve the tool's later calls too, if it allows that"
    )
    action("deny", "deny calls")
    action("grants", "list your remembered approvals")
    action("revoke", "forget a remembered approval").add_argument("id", metavar="ID", help="a grant")


def run(args: argparse.Namespace) -> int:
    server = RemoteServer(args.url, args.header)
    try:
        agents = server.agents(args.agent)
        result = {"list": _list, "grants": _grants, "revoke": _revoke}.get(args.action, _answer)(server, agents, args)
    except Refused as refusal:
        print(f"agui interrupts: {plain(str(refusal))}", file=sys.stderr)
        return 1
    print(result)
    return 0


def _list(server: RemoteServer, agents: list[str], args: argparse.Namespace) -> str:
    query = [(name, value) for name, value in (("threadId", args.thread), ("runId", args.run)) if value]
    for pair in args.context:
        name, equals, value = pair.partition("=")
        if not equals:
            raise SetupError("--context must be NAME=VALUE")
        query.append((f"context.{name}", value))
    items = [item for agent in agents for item in server.listed(agent, "interrupts", query)]
    if args.json:
        return json_text({"interrupts": items}, indent=2)
    return "\n\n".join(map(_describe, items)) or "No open interrupts."


def _describe(item: "InboxItem") -> str:
    metadata = item.get("metadata", {})
    lines = [f"{item['id']}  {item.get('message') or item['reason']}"]
    if "toolName" in metadata:
        lines.append(f"  {metadata['toolName']} {json_text(metadata.get('input'), ensure_ascii=False)}")
    lines.append(f"  {item['agent']}, for {item['requester']}, thread {item['threadId']}, until {item['deadline']}")
    approval = metadata.get("agui:approval", {})
    if approval.get("needed", 1) > 1 or approval.get("approvedBy"):
        approvers = approval["approvedBy"]
        names = f": {', '.join(approvers)}" if approvers else ""
        lines.append(f"  Approved by {len(approvers)} of {approval['needed']}{names}")
    lines += [f"  {verb.title()} by {approval[f'{verb}By']}" for verb in _VERBS if f"{verb}By" in approval]
    if "remember" in approval and item["canAnswer"]:
        place = "this thread" if approval["remember"] == "thread" else "every thread"
        lines.append(f"  --remember also approves this tool's later calls, in {place}.")
    if item["canAnswer"] and (payload := _fields(item).get("payload")):
        lines.append(f"  --payload takes {json_text(payload, ensure_ascii=False)}")
    is_decided = len(approval.get("approvedBy", ())) >= approval.get("needed", 1)
    if not (item["canAnswer"] or is_decided or approval.keys() & {"deniedBy", "cancelledBy"}):
        lines.append("  It needs another approver.")
    return "\n".join(map(plain, lines))


def _fields(item: "InboxItem") -> "JsonObject":
    """Those that its answer is said to have."""
    fields = item.get("responseSchema", {}).get("properties")
    return fields if isinstance(fields, dict) else {}


def _kind(item: "InboxItem") -> object:
    return item["metadata"].get("agui:binding", {}).get("kind")


def _answer(server: RemoteServer, agents: list[str], args: argparse.Namespace) -> str:
    approving = args.action == "approve"
    edit = args.edit if approving else None
    if edit is not None and len(args.ids) > 1:
        raise SetupError("--edit is for one interrupt")
    given = {"approved": approving, "reason": args.reason, "payload": args.payload, "editedArgs": edit}
    given["remember"] = True if approving and args.remember else None
    payloads = {key: {name: value for name, value in given.items() if value is not None} for key in args.ids}
    denied = args.deny if approving else []
    if payloads.keys() & denied:
        raise SetupError("an interrupt cannot be both approved and denied")
    payloads |= {key: {"approved": False, **({"reason": args.reason} if args.reason else {})} for key in denied}
    path, item = server.find(agents, args.ids[0])
    batch = {member["id"]: member for member in item["batch"]}
    # An edit gives an item another id, by adding to the one that it had at first.
    if edited := [one for key, one in batch.items() if key not in payloads and _place(key) in map(_place, payloads)]:
        now = " ".join(f"{one['id']} is now {json_text(one['metadata']['input'])}." for one in edited)
        raise Refused("conflict", f"The arguments were edited after you listed them. {now}")
    theirs = {key: member for key, member in batch.items() if member["canAnswer"]}
    if not theirs.keys() <= payloads.keys() <= batch.keys():
        listed = "\n\n".join(map(_describe, (theirs or batch).values()))
        raise SetupError(f"one batch is answered at a time, and all of it together. Name each of these:\n\n{listed}")
    if given["remember"] and not all("remember" in batch[key]["metadata"].get("agui:approval", ()) for key in args.ids):
        raise SetupError("--remember is for a tool with Approval(remember=...), and this is not one")
    if any(_kind(batch[key]) == "question" for key in payloads):
        raise SetupError(f"this is a question, not an approval. POST its answer to {path}")
    # An agent that only tests its answer for truth would take a denial for a yes.
    unclear = [key for key in payloads if _kind(batch[key]) == "generic" and "approved" not in _fields(batch[key])]
    if any("toolName" in batch[key]["metadata"] and not payloads[key]["approved"] for key in unclear):
        raise SetupError(
            "this is the agent's own question, which does not say how to deny its call. "
            f'POST the answer that it expects, or {{"status": "cancelled"}}, to {path}'
        )
    resume = [{"interruptId": name, "status": "resolved", "payload": payload} for name, payload in payloads.items()]
    resumed = server.call(path, {"resume": resume})
    if args.json:
        return json.dumps(resumed)
    decided = f"Approved {len(set(args.ids))}, denied {len(set(denied))}" if denied else "Approved"
    decided = decided if approving else "Denied"
    if unclear:
        decided = f"Sent {json_text(payloads[unclear[0]])}, which the agent reads in its own way"
    if waiting := resumed.get("waiting"):
        return f"{decided}. Nothing runs yet: it waits for {waiting} more answer{'s' if waiting > 1 else ''}."
    return plain(f"{decided}. Thread {resumed['threadId']} goes on as run {resumed['runId']}.")


def _place(interrupt_id: str) -> list[str]:
    return interrupt_id.split(".")[:2]


def _grants(server: RemoteServer, agents: list[str], args: argparse.Namespace) -> str:
    grants = [grant for agent in agents for grant in server.call(f"{agent}/grants")["grants"]]
    if args.json:
        return json_text({"grants": grants}, indent=2)
    places = (f"in thread {grant['threadId']}" if "threadId" in grant else "in every thread" for grant in grants)
    lines = (
        f"{grant['id']}  {grant['toolName']}, {place}, until {grant['expiresAt']}"
        for grant, place in zip(grants, places, strict=True)
    )
    return "\n".join(map(plain, lines)) or "No remembered approvals."


def _revoke(server: RemoteServer, agents: list[str], args: argparse.Namespace) -> str:
    for agent in agents:
        if any(grant["id"] == args.id for grant in server.call(f"{agent}/grants")["grants"]):
            server.call(f"{agent}/grants/{args.id}", method="DELETE")
            return json.dumps({"revoked": args.id}) if args.json else "Revoked."
    raise Refused("unknown-grant", "You have no grant with this id.")


def _json(text: str) -> object:
    try:
        return codec.loads_exact(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None
