"""The routes of the Vercel AI SDK's `useChat`: ordinary runs, translated on their way in and out."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from starlette.requests import Request
from starlette.responses import Response

from agui.dialects import AI_SDK
from agui.dialects.ai_sdk_chunks import Translator, split_last_turn, ui_messages
from agui.dialects.ai_sdk_requests import OldAnswer, read_chat
from agui.interrupts.seal import Scope
from agui.protocol import codec
from agui.protocol.reading import InputError
from agui.protocol.sse import encode_events
from agui.protocol.wire import Event
from agui.runtime.journal import Journal
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui_server.bodies import bad_input, read_with
from agui_server.errors import HttpError
from agui_server.replies import json_reply
from agui_server.runs import Runs
from agui_server.settings import Settings
from agui_server.streaming import EventStream, Feed

if TYPE_CHECKING:
    from agui_server.durable.streams import Streams


class _ChunkStream(EventStream):
    def __init__(
        self, settings: Settings, translator: Translator, earlier: Sequence[Event], start: Callable[[EventStream], Feed]
    ) -> None:
        """`earlier` is what the turn held before this run, for a client that begins its message anew."""
        super().__init__(start, keep_alive=settings.keep_alive, stall_timeout=settings.client_timeout)
        self.headers["x-vercel-ai-ui-message-stream"] = "v1"
        self._translator = translator
        self._earlier = earlier

    def write_events(self, events: Sequence[Mapping[str, object]]) -> Coroutine[Any, Any, None]:
        if self._earlier:
            events, self._earlier = [events[0], *self._earlier, *events[1:]], ()
        return super().write(encode_events(self._translator.feed(cast(Sequence[Event], events))))

    async def write(self, frames: bytes) -> None:
        """Durable mode has encoded its events for the log."""
        await self.write_events(
            [codec.loads_exact(frame.partition(b"data: ")[2]) for frame in frames.split(b"\n\n")[:-1]]
        )


class AiSdkRoutes:
    def __init__(self, runs: Runs, settings: Settings, durable: "Streams | None") -> None:
        self._runs = runs
        self._settings = settings
        self._durable = durable

    async def chat(self, request: Request, caller: Caller, source: Source) -> Response:
        try:
            chat = await read_with(read_chat, request, self._settings)
        except InputError as error:
            raise bad_input(error) from None
        except OldAnswer:
            raise HttpError(
                409, "conflict", "The conversation has gone on, so this can no longer be answered."
            ) from None
        run_input, headers = chat.run_input, dict(request.headers.items())
        translator = Translator(run_input["messages"], run_input.get("state"), chat.reply)
        stream = partial(_ChunkStream, self._settings, translator, ())
        if self._durable:
            return await self._durable.run(source, run_input, caller, headers, AI_SDK, stream)
        start = partial(self._runs.start, caller=caller, headers=headers, wire=AI_SDK)
        return stream(lambda out: start(source, run_input, Journal(out.write_events)))

    async def rejoin(self, request: Request, caller: Caller, source: Source) -> Response:
        scope = Scope(source.name, caller.id, request.path_params["threadId"])
        restored = await self._durable.restore(scope) if self._durable else None
        if self._durable is None or restored is None or restored.active_run is None:
            return Response(status_code=204)
        history, earlier = split_last_turn(restored.messages)
        if restored.state:
            earlier.append({"type": "STATE_SNAPSHOT", "snapshot": restored.state})
        stream = partial(_ChunkStream, self._settings, Translator(history, restored.state), earlier)
        return await self._durable.rejoin(scope, restored.active_run, caller, stream)

    async def messages(self, request: Request, caller: Caller, source: Source) -> Response:
        if self._durable is None:
            raise HttpError(404, "unknown-thread", "Threads are kept only in durable mode. Set AGUI_DURABLE=1.")
        restored = await self._durable.restore_for(source, caller, request.path_params["threadId"])
        # A turn that is under way comes whole with the rejoined stream, unless it ends first: hence `activeRun`.
        stored = split_last_turn(restored.messages)[0] if restored.active_run else restored.messages
        interrupts = restored.pause.interrupts if restored.pause else ()
        active = {"activeRun": {"runId": restored.active_run}} if restored.active_run else {}
        return json_reply({"messages": ui_messages(stored, restored.state, interrupts), **active})
