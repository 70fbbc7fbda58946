"""What led to a pause, as those who may see it are shown."""

from collections.abc import Collection, Sequence

from agui.durable.views import Conversation
from agui.protocol.wire import Message

MAX_MESSAGES = 50


def conversation(history: Sequence[Message], calls: Collection[str]) -> Conversation:
    """What the user and the agent said, and these calls as they were proposed.

    The rest stays out: other calls and their results had the requester's rights, which an approver may lack.
    """
    said: list[Message] = []
    for message in history:
        shown: Message = {"id": message["id"], "role": message["role"]}
        if message["role"] in ("user", "assistant") and message.get("content") and not message.get("subagentRunId"):
            shown["content"] = message["content"]
        if proposed := [call for call in message.get("toolCalls") or () if call["id"] in calls]:
            shown["toolCalls"] = [{"id": c["id"], "type": "function", "function": c["function"]} for c in proposed]
        if "content" in shown or proposed:
            said.append(shown)
    return {"messages": said[-MAX_MESSAGES:], "earlier": max(len(said) - MAX_MESSAGES, 0)}
