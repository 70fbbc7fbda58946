"""A thread from the client's side: its history, its state, and what it waits for."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from agui.client.interrupts import OpenInterrupt, resume_entries
from agui.client.requests import Content, Items, as_json, new_id, new_request
from agui.client.turn import RunError, Turn, TurnReader, typed
from agui.protocol import codec, wire
from agui.protocol.fold import Fold
from agui.protocol.inputs import ResumeEntry
from agui.protocol.messages import ToolCall

if TYPE_CHECKING:
    from agui.protocol.events import Event


class ThreadOptions(TypedDict, total=False):
    thread_id: str
    messages: Items
    state: Any
    tools: Items
    context: Items
    forwarded_props: Any


class Conversation(ABC):
    """One thread, one run at a time.

    It changes only when a run's ending arrives. After any other failure the same call can be made again.
    """

    def __init__(self, **options: Unpack[ThreadOptions]) -> None:
        if unknown := options.keys() - ThreadOptions.__annotations__.keys():
            raise TypeError(f"Unknown option {min(unknown)!r}")
        self.thread_id = options.get("thread_id") or new_id()
        self.messages = new_request(self.thread_id, options.get("messages", ()))["messages"]
        """The history in wire form, which is plain JSON."""
        self.state: Any = options.get("state")
        self.tools = list(options.get("tools", ()))
        self.context = list(options.get("context", ()))
        self.forwarded_props = options.get("forwarded_props")
        self.interrupts: list[OpenInterrupt] = []
        """What must be answered or cancelled before the thread goes on."""
        self.turn: Turn | None = None
        """The latest turn."""
        self._running = False

    async def send(self, content: Content, *, answers: Iterable[ResumeEntry] = ()) -> Turn:
        """Send a user's message. While interrupts are open, `answers` must answer or cancel each."""
        return await self._complete(content, answers)

    async def resume(self, *answers: ResumeEntry) -> Turn:
        """Go on with an answer for each open interrupt, and with any results that were added."""
        return await self._complete(None, answers)

    @asynccontextmanager
    async def stream(
        self, content: Content | None = None, *, answers: Iterable[ResumeEntry] = ()
    ) -> "AsyncIterator[AsyncIterator[Event]]":
        """`send` or `resume`, event by event. Leaving the block early closes the connection."""
        batches = self._run(content, answers)
        async with aclosing(batches), aclosing(typed(event) async for batch in batches for event in batch) as events:
            yield events

    async def approve(self, *, payload: object = None, remember: bool = False) -> Turn:
        """Approve all that is open."""
        return await self.resume(*(item.approve(payload=payload, remember=remember) for item in self._open()))

    async def deny(self, reason: str | None = None, *, payload: object = None) -> Turn:
        """Deny all that is open."""
        return await self.resume(*(interrupt.deny(reason, payload=payload) for interrupt in self._open()))

    async def cancel(self) -> Turn:
        """Close all that is open without an answer."""
        return await self.resume(*(interrupt.cancel() for interrupt in self._open()))

    async def edit(self, arguments: Mapping[str, object], *, payload: object = None) -> Turn:
        """Approve the one open call, with these in place of all its arguments."""
        return await self.resume(self._open()[0].edit(arguments, payload=payload))

    async def answer(self, value: object) -> Turn:
        """Answer the one open question."""
        return await self.resume(self._open()[0].answer(value))

    def add_result(self, call: ToolCall | str, value: object = "", *, error: str | None = None) -> None:
        """Add a frontend tool's result to the history, for the next request. Anything but text is sent as JSON."""
        call_id = call if isinstance(call, str) else call.id
        content = value if isinstance(value, str) else codec.dumps_text(as_json(value))
        message_id = new_id()
        fold = Fold(self.messages)
        fold.apply({"type": "TOOL_CALL_RESULT", "messageId": message_id, "toolCallId": call_id, "content": content})
        self.messages = [
            message | {"error": error} if error and message["id"] == message_id else message
            for message in fold.messages()
        ]

    @abstractmethod
    async def close(self) -> None:
        """Release connections. The conversation can still be used."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @abstractmethod
    def _exchange(self, request: wire.RunInput) -> AsyncGenerator[Sequence[object], None]:
        """Send one request, and yield the reply's parsed frames in batches."""

    def _open(self) -> list[OpenInterrupt]:
        if not self.interrupts:
            raise RuntimeError("There is no open interrupt to answer")
        return self.interrupts

    async def _complete(self, content: Content | None, answers: Iterable[ResumeEntry]) -> Turn:
        async for _ in self._run(content, answers):
            pass
        assert self.turn is not None
        return self.turn

    async def _run(
        self, content: Content | None, answers: Iterable[ResumeEntry]
    ) -> AsyncGenerator[list[wire.Event], None]:
        if self._running:
            raise RuntimeError("This conversation already has a run in progress")
        request = new_request(
            self.thread_id,
            self.messages,
            content,
            state=self.state,
            tools=self.tools,
            context=self.context,
            forwardedProps=self.forwarded_props,
            resume=resume_entries(self.interrupts, answers),
        )
        reader = TurnReader(request)
        ending: list[wire.Event] = []
        self._running = True
        try:
            async with aclosing(self._exchange(request)) as batches:
                async for batch in batches:
                    events = ending + [event for received in batch for event in reader.feed(received)]
                    # An ending waits for the end of the stream, so that a caller who stops at it loses nothing.
                    going = len(events)
                    while going and events[going - 1]["type"] in ("RUN_FINISHED", "RUN_ERROR"):
                        going -= 1
                    ending = events[going:]
                    yield events[:going]
        finally:
            self._running = False
        self.turn = turn = reader.end()
        self.messages, self.state = reader.fold.messages(), reader.fold.state
        if reader.finished:  # An error alone leaves interrupts open, as it does in the reference client.
            self.interrupts = turn.interrupts
        yield ending
        if reader.error:
            raise RunError(reader.error["message"], reader.error.get("code"), turn)
