"""Any Pydantic AI model as one of ours, which brings Anthropic, Gemini, Bedrock and the rest of its providers."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as pai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_jsonable_python

from agui.models import _failures as failures
from agui.models._failures import Failure
from agui.models._fallback import first_accepted
from agui.models._layout import GAP, Layout, Slot
from agui.models._profiles import find_profile
from agui.models._pydantic_ai_history import LAYOUT_PREFIX, PYDANTIC_AI, marks_of, sign_call, to_messages
from agui.models._shaping import shape
from agui.models.base import CallArguments, CallStart, Delta, Model, ModelRequest, Reasoning, Usage

_Batches = AsyncGenerator[list[Delta], None]

_CARRIED_DETAILS = ("input_transformations",)
"""The `provider_details` of a reply that later requests depend on. The rest are not the client's to see or to set."""


class PydanticAIModel(Model):
    """Settings, retries and connections stay with the wrapped model."""

    def __init__(self, model: Any) -> None:
        self._model = infer_model(model)
        self.name = self._model.model_name
        self.provider = self._model.system
        self._profile = find_profile(self.name)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        first, batches = await first_accepted(request, PYDANTIC_AI, self._open)
        async with aclosing(batches):
            yield first
            async for batch in batches:
                yield batch

    async def _open(self, request: ModelRequest, _first: bool) -> tuple[list[Delta], _Batches]:
        batches = self._reply(request)
        return await anext(batches), batches

    async def _reply(self, request: ModelRequest) -> _Batches:
        shaped, reader = shape(request, self._profile, PYDANTIC_AI), _EventReader()
        restore = shaped.restore or list
        tools = [
            ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
            for tool in shaped.request.tools
        ]
        messages, parameters = to_messages(shaped.request, self.provider), ModelRequestParameters(function_tools=tools)
        try:
            async with model_request_stream(self._model, messages, model_request_parameters=parameters) as events:
                async for event in events:
                    if batch := reader.read(event):
                        yield restore(batch)
                response = events.get()
            failure = failures.from_finish_reason(response.finish_reason)
            unmapped = (response.provider_details or {}).get("finish_reason")
            if response.state != "complete" or unmapped == "incomplete":
                failure = failure or failures.cut_off()
            yield restore([*(() if failure else reader.end(response)), _usage(response)])
        except Exception as error:
            failure = _failure(error).because(error)
        if failure:
            key = getattr(getattr(self._model, "client", None), "api_key", None)
            failures.log(self.name, failure, [key] if isinstance(key, str) else [])
            raise failure


class _EventReader:
    def __init__(self) -> None:
        self._arguments: dict[int, list[str]] = {}
        self._last_text: tuple[int, str | None] | None = None
        self._text_ids: dict[int, str | None] = {}
        self._gaps: set[int] = set()

    def read(self, event: pai.ModelResponseStreamEvent) -> list[Delta]:
        match event:
            case pai.PartDeltaEvent(index=index, delta=pai.TextPartDelta(content_delta=text)):
                return self._text(index, text)
            case pai.PartStartEvent(index=index, part=pai.TextPart(content=text, id=item)):
                self._text_ids[index] = item
                return self._text(index, text)
            case pai.PartDeltaEvent(delta=pai.ThinkingPartDelta(content_delta=str(text))) if text:
                return [Reasoning(text)]
            case pai.PartStartEvent(part=pai.ThinkingPart(content=text)):
                return [Reasoning(text)]  # Even with no text, it marks the place of the signature that comes last.
            case pai.PartStartEvent(index=index, part=pai.ToolCallPart() as call) if index not in self._arguments:
                self._arguments[index] = []
                return [CallStart(index, call.tool_name, call.tool_call_id), *self._more(index, call.args)]
            case pai.PartDeltaEvent(index=index, delta=pai.ToolCallPartDelta(args_delta=arguments)):
                return self._more(index, arguments)
        return []

    def end(self, response: pai.ModelResponse) -> list[Delta]:
        """What only the whole reply has: arguments that came as objects, and the provider's marks."""
        last: list[Delta] = []
        for (index, pieces), call in zip(sorted(self._arguments.items()), response.tool_calls, strict=True):
            streamed, whole = "".join(pieces), call.args_as_json_str()
            rest = whole[len(streamed) :] if whole.startswith(streamed) else ""
            if (signature := sign_call(call)) or rest:
                last.append(CallArguments(index, rest, signature))
        return last + self._layout(response).signed(LAYOUT_PREFIX, min(self._arguments, default=None))

    def _layout(self, response: pai.ModelResponse) -> Layout:
        signed = any(isinstance(part, pai.ThinkingPart) and (part.signature or part.id) for part in response.parts)
        slots = []
        for index, part in enumerate(response.parts):
            if isinstance(part, pai.ThinkingPart) and signed:
                slots.append(Slot(kind="reasoning", marks=marks_of(part)))
            elif isinstance(part, pai.TextPart) and part.content:
                gap = index in self._gaps
                slots.append(Slot(kind="text", marks=marks_of(part), size=len(part.content) + gap * len(GAP), gap=gap))
            elif isinstance(part, pai.ToolCallPart):
                slots.append(Slot(kind="call", marks=marks_of(part)))
        details = response.provider_details or {}
        carried = {name: details[name] for name in _CARRIED_DETAILS if details.get(name)}
        return Layout(slots=slots, marks=to_jsonable_python(carried))

    def _text(self, index: int, text: str) -> list[Delta]:
        if not text:
            return []
        last, self._last_text = self._last_text, (index, self._text_ids.get(index))
        # Citations cut one sentence into neighbouring parts, which need no gap.
        if last is None or last[0] == index or last == (index - 1, self._last_text[1]):
            return [text]
        self._gaps.add(index)
        return [GAP + text]

    def _more(self, index: int, arguments: object) -> list[Delta]:
        # A provider's own tools stream arguments too, but they are not ours to run.
        if not (arguments and isinstance(arguments, str) and index in self._arguments):
            return []
        self._arguments[index].append(arguments)
        return [CallArguments(index, arguments)]


def _usage(response: pai.ModelResponse) -> Usage:
    usage = response.usage  # Pydantic AI writes an unknown count as 0.
    return Usage(
        input_tokens=usage.input_tokens or None,
        output_tokens=usage.output_tokens or None,
        reasoning_tokens=usage.output_reasoning_tokens or None,
        cached_input_tokens=usage.cache_read_tokens or None,
        cache_write_input_tokens=usage.cache_write_tokens or None,
    )


def _failure(error: Exception) -> Failure:
    match error:
        case exceptions.FallbackExceptionGroup():
            return _failure(error.exceptions[-1])
        case exceptions.ModelContextWindowExceededError():
            return failures.overflow()
        case exceptions.ModelQuotaExceededError():
            return failures.out_of_credit()
        case exceptions.ContentFilterError():
            return failures.filtered(status=400)
        case exceptions.ModelTimeoutError() | exceptions.ModelRequestTimeout() | TimeoutError():
            return failures.timed_out()
        case exceptions.ModelHTTPError() if error.status_code >= 400:
            return failures.from_error(error.body, error.status_code)
        case exceptions.ModelRateLimitError():
            return failures.from_status(429)
        case exceptions.ModelConnectionError():
            return failures.unreachable()
    return Failure("The model call failed", status=400)  # Such as its own refusal of an attachment's type.
