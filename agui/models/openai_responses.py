"""OpenAI's Responses API, used without its storage."""

from agui.models._http_model import HttpModel
from agui.models._responses_reply import ResponsesReader
from agui.models._responses_request import RESPONSES, input_items
from agui.models.base import ModelRequest
from agui.protocol.sse import SSEDecoder
from agui.protocol.wire import JsonObject


class OpenAIResponses(HttpModel):
    """OpenAI, Azure OpenAI, and other servers with a `/responses` route.

    The provider stores nothing. Its encrypted reasoning travels in the client's history, so any replica can go on.
    """

    input_media = ("image", "pdf")
    _route = "/responses"
    _api = RESPONSES
    _reserved = frozenset({"input", "instructions", "stream", "tools", "previous_response_id", "conversation"})

    def _body(self, request: ModelRequest) -> JsonObject:
        profile = self._profile
        body = {"model": self.name, "stream": True, "store": False, **self._settings}
        if profile.encrypts_reasoning and (include := body.get("include", ())) is not None:
            body["include"] = list(dict.fromkeys([*include, "reasoning.encrypted_content"]))
        items = input_items(request, profile)
        if request.instructions and profile.instructions_as_input:
            items.insert(0, {"type": "message", "role": "developer", "content": request.instructions})
        else:
            body["instructions"] = request.instructions or None
        # Left to itself the API makes a schema strict, and so every optional argument required.
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in request.tools
        ]
        return body | {"input": items, "tools": tools or None}

    def _reader(self, decoder: SSEDecoder) -> ResponsesReader:
        return ResponsesReader(decoder, self._settings.get("max_output_tokens"))
