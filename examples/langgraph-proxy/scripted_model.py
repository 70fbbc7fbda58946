"""A stand-in for a language model, so that the example needs no key."""

import re
from collections.abc import Iterator
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


class ScriptedChat(BaseChatModel):
    """Asks to refund the order that the user names, and then repeats the tool's result."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=_reply_to(messages[-1]))])

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        reply = _reply_to(messages[-1])
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content, tool_calls=reply.tool_calls))


def _reply_to(message: BaseMessage) -> AIMessage:
    if message.type == "tool":
        return AIMessage(message.text)
    order = re.search(r"\b[A-Z][0-9]+\b", message.text)
    if order is None:
        return AIMessage('Try "Refund order A1".')
    call = {"id": f"call_{uuid4().hex}", "name": "issue_refund", "args": {"order_id": order[0], "amount": 40}}
    return AIMessage("", tool_calls=[call])
