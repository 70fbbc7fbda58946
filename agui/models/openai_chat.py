"""Any endpoint that speaks OpenAI's chat-completions API."""

from functools import cached_property

from agui.models._chat_reply import ChatReader, Spelling
from agui.models._chat_request import CHAT, chat_messages
from agui.models._failures import Failure
from agui.models._http_model import HttpModel
from agui.models.base import ModelRequest
from agui.protocol.sse import SSEDecoder
from agui.protocol.wire import JsonObject


class OpenAIChat(HttpModel):
    """Ollama, vLLM, llama.cpp, OpenRouter, DeepSeek, Gemini's compatible endpoint, and others like them."""

    input_media = ("image", "audio", "pdf")
    _route = "/chat/completions"
    _api = CHAT
    _reserved = frozenset({"messages", "stream", "tools"})

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling()

    def _body(self, request: ModelRequest) -> JsonObject:
        field = self._profile.reasoning_field
        messages = chat_messages(request, self._profile, self._spelling.field if field == "auto" else field)
        tools = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
            }
            for tool in request.tools
        ]
        fixed = {"model": self.name, "stream": True, "stream_options": {"include_usage": True}}
        return {**fixed, **self._settings, "messages": messages, "tools": tools or None}

    def _reader(self, decoder: SSEDecoder) -> ChatReader:
        return ChatReader(decoder, self._spelling)

    def _explained(self, failure: Failure, request: ModelRequest) -> Failure:
        refused = failure.code == "model-error" and failure.status == 400 and bool(request.tools)
        if refused and self._profile.chat_refuses_tools and self._settings.get("reasoning_effort") != "none":
            cause = "this model takes no tools over chat completions while it reasons, so use OpenAIResponses"
            return Failure(f"{failure}; {cause}", status=400).because(failure.detail)
        return failure
