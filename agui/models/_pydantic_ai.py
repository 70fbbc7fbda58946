"""Any Pydantic AI model as one of ours, which brings Anthropic, Gemini, Bedrock and OpenAI Responses."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as pai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from agui.models import _failures as failures
from agui.models._pydantic_ai_history import History, sign_call, sign_turn
from agui.models.base import CallArguments, CallStart, Delta, Model, ModelError, ModelRequest, Reasoning, Usage


class PydanticAIModel(Model):
    """Settings, retries and connections stay with the wrapped model."""

    def __init__(self, model: Any) -> None:
        self._model = infer_model(model)
        self.name = self._model.model_name
        self.provider = self._model.system

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Sequence[Delta], None]:
        tools = [
            ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
            for tool in request.tools
        ]
        for media in (True, False):
            history = History(request, self.provider, media=media)
            started = False
            try:
                async with aclosing(self._reply(history, tools)) as batches:
                    async for batch in batches:
                        started = True
                        yield batch
                return
            except ModelError:
                raise
            except Exception as error:
                failures.logger.warning("%s: the model call failed (%.2000r)", self.name, error)
                if started or not history.has_media or not _may_be_about_media(error):
                    raise _failure(error) from error

    async def _reply(self, history: History, tools: list[ToolDefinition]) -> AsyncGenerator[list[Delta], None]:
        reader = _EventReader()
        parameters = ModelRequestParameters(function_tools=tools)
        async with model_request_stream(self._model, history.messages, model_request_parameters=parameters) as events:
            async for event in events:
                if batch := reader.read(event):
                    yield batch
            response = events.get()
        failure = failures.from_finish_reason(response.finish_reason)
        unmapped = (response.provider_details or {}).get("finish_reason")
        if failure or response.state != "complete" or unmapped == "incomplete":
            yield [_usage(response)]
            raise failure or failures.cut_off()
        yield [*reader.end(response), _usage(response)]


class _EventReader:
    def __init__(self) -> None:
        self._arguments: dict[int, list[str]] = {}

    def read(self, event: pai.ModelResponseStreamEvent) -> list[Delta]:
        match event:
            case pai.PartDeltaEvent(delta=pai.TextPartDelta(content_delta=text)) if text:
                return [text]
            case pai.PartStartEvent(part=pai.TextPart(content=text)) if text:
                return [text]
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
        if signature := sign_turn(response):
            last.append(Reasoning(signature=signature))
        return last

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


def _may_be_about_media(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code in failures.BAD_REQUEST
    return isinstance(error, NotImplementedError) or not isinstance(error, exceptions.ModelAPIError)


def _failure(error: Exception) -> ModelError:
    if isinstance(error, exceptions.ModelHTTPError) and error.status_code >= 400:
        return failures.from_status(error.status_code)
    if isinstance(error, exceptions.ModelTimeoutError | TimeoutError):
        return failures.timed_out()
    if isinstance(error, exceptions.ModelConnectionError):
        return failures.unreachable()
    return ModelError("The model call failed")
