"""What the demo's scripted models say. They match a few words, and read the results of their own calls."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from agui.models import ModelRequest, Reply, ToolCall
from agui.protocol import wire
from agui_server.demo.orders import ORDERS

EXAMPLES = (
    "Refund order A1",
    "Where is order B2?",
    "Refund orders A1 and B2",
    "Change the delivery of order C3",
    "Investigate order B2",
)
HELP = "I am a demo, and my model is **scripted**: I know only a few requests. Try one of these:\n\n" + "\n".join(
    f"- {example}" for example in EXAMPLES
)
VOUCHER_DOLLARS = 10

_SUCCESSES = {
    "lookup_order": "Order **{order_id}** ({item}, ${total}) is **{status}**.",
    "issue_refund": "I refunded ${amount} for order {order_id}. The receipt is `{receipt}`.",
    "send_voucher": "I sent a ${amount} voucher for order {order_id}. Its code is `{voucher}`.",
    "change_delivery": "Order {order_id} will go to {address}, in the {slot}.",
}
_SUBJECTS = {"issue_refund": "refund", "send_voucher": "offer of a voucher", "change_delivery": "change of delivery"}
_MONEY = re.compile(r"(-?\$ ?[-\w.,]+)|(?<![-\w.,])([-\d.,]+) ?(?:dollars?\b|usd\b|\$(?! ?\d))", re.IGNORECASE)
_AMOUNT = re.compile(r"(\d{1,3}(,\d{3}){1,3}|\d{0,12})(\.\d\d?)?", re.ASCII)
_STOPPED = re.compile(r"(Not run|Stopped at [^:]*): ")
"""How the result of a denied or cancelled call begins."""


class _Result(NamedTuple):
    tool: str
    order_id: str
    text: str

    def fields(self) -> dict[str, Any]:
        return _as_object(self.text)


def desk_reply(request: ModelRequest) -> Reply:
    prompt, results = _current_turn(request.messages)
    named = _orders_in(prompt)
    if re.search(r"investigat", prompt, re.IGNORECASE) and set(named[:1]) <= ORDERS.keys():
        return _investigate(named[0] if named else "B2", results)
    if results:
        return Reply("\n\n".join(map(_describe, results)))
    if unknown := [order_id for order_id in named if order_id not in ORDERS]:
        return Reply(f"I have no order {unknown[0]}. This scripted demo knows {', '.join(ORDERS)}.")
    if not named:
        return Reply(HELP)
    if re.search(r"refund", prompt, re.IGNORECASE):
        return _refund(prompt, named)
    tool = "change_delivery" if re.search(r"change|address|reschedul", prompt, re.IGNORECASE) else "lookup_order"
    return Reply(calls=[ToolCall(tool, {"order_id": order_id}) for order_id in named])


def courier_reply(request: ModelRequest) -> Reply:
    task, results = _current_turn(request.messages)
    if results:
        return Reply(f"The parcel's last scan says: {results[-1].text}.")
    return Reply(calls=[ToolCall("track_parcel", {"order_id": order_id}) for order_id in _orders_in(task)])


def _refund(prompt: str, orders: list[str]) -> Reply:
    """One amount is for every order; several are for the orders in turn. What is unclear is asked about."""
    written = [(before or after).lstrip("$ ").rstrip(".,") for before, after in _MONEY.findall(prompt)]
    amounts = [text.replace(",", "").lstrip("0") for text in written if _AMOUNT.fullmatch(text)]
    amounts = [f"0{amount}" if amount.startswith(".") else amount for amount in amounts if amount.strip("0.")]
    if len(amounts) < len(written) or len(amounts) not in (0, 1, len(orders)):
        return Reply("I cannot tell how much to refund. Give each order one amount, such as $1,000 or $12.50.")
    amounts = amounts * len(orders) or [str(ORDERS[order_id].total) for order_id in orders]
    # As text, which keeps the last zero of 12.50.
    arguments = [f'{{"order_id":"{one}","amount":{amount}}}' for one, amount in zip(orders, amounts, strict=False)]
    return Reply(calls=[ToolCall("issue_refund", text) for text in arguments])


def _investigate(order_id: str, results: list[_Result]) -> Reply:
    by_tool = {result.tool: result for result in results}
    if "send_voucher" in by_tool:
        return Reply(_describe(by_tool["send_voucher"]))
    if "review_order" not in by_tool:
        thought = f"I should read our own records of order {order_id} first, and then ask the courier."
        return Reply("Let me look into it.", [ToolCall("review_order", {"order_id": order_id})], reasoning=thought)
    if "courier" not in by_tool:
        return Reply(calls=[ToolCall("courier", {"task": f"Where is the parcel of order {order_id}?"})])
    order = ORDERS[order_id]
    rows = "\n".join(f"| {step} | {record} |" for step, record in enumerate(order.history, 1))
    report = (
        f"### Order {order_id} is {order.status}\n\n| Step | Record |\n|---|---|\n{rows}\n\n"
        f"From the courier:\n\n> {by_tool['courier'].text}"
    )
    if order.status != "delayed":
        return Reply(report)
    return Reply(
        f"{report}\n\nThe delay is **our fault**, so I suggest a voucher.",
        [ToolCall("send_voucher", {"order_id": order_id, "amount": VOUCHER_DOLLARS})],
        reasoning="The parcel went to the wrong depot. A voucher is fair, but a person must approve it.",
    )


def _describe(result: _Result) -> str:
    fields = result.fields()
    if isinstance(fields.get("amount"), float):
        fields["amount"] = f"{fields['amount']:.2f}"
    try:
        return _SUCCESSES[result.tool].format_map(fields)
    except KeyError:
        subject = f"the {_SUBJECTS.get(result.tool, 'request')} for order {result.order_id}"
    if stopped := _STOPPED.match(result.text):
        return f"I did not make {subject}: {result.text[stopped.end() :]}"
    return f"I cannot confirm {subject}. {result.text}"


def _current_turn(messages: Sequence[wire.Message]) -> tuple[str, list[_Result]]:
    """The last user message, and the results of the calls made since."""
    start = max(position for position, message in enumerate(messages) if message["role"] == "user")
    turn = messages[start:]
    calls = {call["id"]: call["function"] for message in turn for call in message.get("toolCalls", ())}
    results = []
    for message in turn:
        if call := calls.get(message.get("toolCallId", "")):
            order_id = str(_as_object(call["arguments"]).get("order_id", "unknown"))
            results.append(_Result(call["name"], order_id, _text_of(message)))
    return _text_of(turn[0]), results


def _text_of(message: wire.Message) -> str:
    content = message["content"]
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _orders_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\b[A-Z][0-9]{1,6}\b", text.upper())))


def _as_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
