"""One call to a server's tool, through its questions. A request that may have arrived is never sent again."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypedDict

import httpx2
import mcp_types as types
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from agui.agent.context import Context
from agui.agent.errors import AskCancelled
from agui.agent.toolset import Unreachable
from agui.interrupts.hashing import digest
from agui.interrupts.refusal import RunFailure
from agui.interrupts.schemas import check_schema, self_contained
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.mcp import _results
from agui.mcp._link import Link, is_modern
from agui.mcp._links import Links
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Schema

MAX_ROUNDS = 10
MAX_MESSAGE = 2_000
MAX_QUESTION_BYTES = 32_000
"""A round's questions and state, which travel in the seal."""

_UNREACHED = "its server could not be reached"
_OLD_FORM = "The server tried to ask a question in MCP's old form, which cannot wait for an answer."
log = logging.getLogger("agui.mcp")


class _Question(TypedDict):
    message: str
    schema: Schema


class _Round(TypedDict, total=False):
    """It is kept in the seal, so this is a stored format."""

    state: str | None
    questions: dict[str, _Question]
    refused: bool
    """The server did not take its own state back."""


class _Ended(Exception):
    def __init__(self, settled: Settled) -> None:
        self.settled = settled


@dataclass(kw_only=True)
class ToolCall:
    ctx: Context
    links: Links
    headers: Mapping[str, str]
    name: str
    arguments: JsonObject
    restartable: bool
    _begun: bool = False
    _heard: bool = False
    """The server has answered in this run, so its state cannot have aged."""

    async def run(self) -> Settled:
        """It starts from the top after each answer, and `ctx.once` gives back the rounds that are over."""
        answers = self.ctx._in_tool("ask").memory.get("answers", {}).values()
        if any(answer["cancelled"] for answer in answers):
            raise AskCancelled(self.name)
        self._begun = bool(answers)
        try:
            if self.restartable and not await self._is_modern():
                await self._round(None, {}, alone=True)
            for attempt in count():
                await self._go_through(attempt)
        except _Ended as ended:
            return ended.settled
        raise AssertionError("count never ends")

    async def _is_modern(self) -> bool:
        try:
            return is_modern(await (await self.links.started(self.headers)).client())
        except Unreachable:
            raise self._stopped(_UNREACHED) from None

    async def _go_through(self, attempt: int) -> None:
        """Returns only if the call is to start afresh."""
        state: str | None = None
        answers: types.InputResponses = {}
        for number in range(MAX_ROUNDS):
            round_: _Round = await self.ctx.once(f"{attempt}.{number}", self._round, state, answers)
            if round_.get("refused"):
                return
            self._begun, state, answers = True, round_["state"], {}
            for key, question in round_["questions"].items():
                # By its content too, so that a fresh start gets an earlier answer only to the very same question.
                answers[key] = await self._ask(question, f"{number}.{digest(key, question, size=9)}")
            if not answers and self._heard:
                await asyncio.sleep(0.25)
        raise self._stopped(f"the server still had questions after {MAX_ROUNDS} rounds")

    async def _ask(self, question: _Question, key: str) -> types.ElicitResult:
        content = await self.ctx.ask(question["schema"], question["message"], key=key)
        return types.ElicitResult(action="accept", content=codec.rounded(content))

    async def _round(self, state: str | None, answers: types.InputResponses, *, alone: bool = False) -> Any:
        """Raises `_Ended` with a result. `alone` on a connection of its own, it may be asked in the old form."""
        was_heard = self._heard
        try:
            reply = await self._send(state, answers, alone)
        except MCPError as error:
            if state is not None and error.code == types.INVALID_PARAMS:
                if self.restartable and not was_heard:
                    return _Round(refused=True)
                raise self._stopped("the server refused the answer; its question may have expired") from None
            raise _Ended(_failure(error)) from None
        self._heard = True
        if isinstance(reply, Settled):
            raise _Ended(reply)
        questions = {key: self._question(item.params) for key, item in (reply.input_requests or {}).items()}
        round_ = _Round(state=reply.request_state, questions=questions)
        if len(codec.dumps(round_)) > MAX_QUESTION_BYTES:
            raise self._stopped(f"the server's question is over {MAX_QUESTION_BYTES:,} bytes", begun=True)
        return round_

    def _question(self, params: object) -> _Question:
        with suppress(ValueError, RecursionError):
            if isinstance(params, types.ElicitRequestFormParams):
                check_schema(params.requested_schema, "a question")
                schema = self_contained(params.requested_schema) | {"type": "object"}
                # An answer holds only plain values, and nothing that was not asked for.
                schema.setdefault("additionalProperties", False)
                if len(codec.dumps(schema)) <= MAX_QUESTION_BYTES:
                    return {"message": _results.cut(params.message, MAX_MESSAGE), "schema": schema}
        raise self._stopped("the server asked for something other than a form that can be shown", begun=True)

    async def _send(
        self, state: str | None, answers: types.InputResponses, alone: bool
    ) -> Settled | types.InputRequiredResult:
        notices: asyncio.Queue[_Notice] = asyncio.Queue()

        async def asker(params: types.ElicitRequestParams) -> types.ElicitResult:
            answer: asyncio.Future[types.ElicitResult] = asyncio.get_running_loop().create_future()
            notices.put_nowait(_Asked(params, answer))
            return await answer

        for _ in range(2):
            try:
                link = await self.links.started(self.headers, asker if alone else None)
            except Unreachable:
                break
            with link.in_use():
                if alone:
                    link.retire()
                try:
                    return await self._exchange(link, state, answers, notices)
                except MCPError as error:
                    if isinstance(error, SessionNotFoundError | ConnectionClosedError):
                        link.retire()
                    if not _never_arrived(error):
                        raise
        raise self._stopped(_UNREACHED)

    async def _exchange(
        self, link: Link, state: str | None, answers: types.InputResponses, notices: "asyncio.Queue[_Notice]"
    ) -> Settled | types.InputRequiredResult:
        """What the server says meanwhile is queued, so that a slow chat holds up no other call of the connection."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if notices.qsize() < 100:
                notices.put_nowait(_Progress(message, progress, total))

        refused_before, asked = link.refused_questions, count()
        request = asyncio.ensure_future(
            (await link.client()).session.call_tool(
                self.name,
                self.arguments,
                progress_callback=on_progress,
                input_responses=answers or None,
                request_state=state,
                allow_input_required=True,
            )
        )
        request.add_done_callback(lambda _: notices.put_nowait(None))
        try:
            while (notice := await notices.get()) is not None:
                if isinstance(notice, _Asked):
                    # If it has no answer yet, the call is dropped here, and made again when it has.
                    answer = await self._ask(self._question(notice.params), f"old.{next(asked)}")
                    if not notice.answer.done():
                        notice.answer.set_result(answer)
                    continue
                with suppress(RunFailure):  # A bad state ends the run, but not this call.
                    message = _results.cut(notice.message or "Working", MAX_MESSAGE)
                    await self.ctx.progress(message, done=notice.done, total=notice.total)
        finally:
            request.cancel()
        try:
            reply = request.result()
            result = reply if isinstance(reply, types.InputRequiredResult) else _results.settled(reply)
        except Exception as error:
            if link.refused_questions == refused_before and isinstance(error, MCPError):
                raise
            log.error("the call to the MCP tool %r gave no result: %s", self.name, link.cause(error))
            result = outcomes.UNKNOWN
        if link.refused_questions > refused_before and isinstance(result, Settled) and result.status != "ok":
            log.warning("the MCP tool %r may have asked in the old form; see restartable= in docs/mcp.md", self.name)
            return replace(result, content=f"{result.content}\n{_OLD_FORM}")
        return result

    def _stopped(self, why: str, *, begun: bool = False) -> _Ended:
        return _Ended(outcomes.stopped(why, begun=begun or self._begun))


@dataclass(frozen=True, slots=True)
class _Progress:
    message: str | None
    done: float
    total: float | None


@dataclass(frozen=True, slots=True)
class _Asked:
    params: types.ElicitRequestParams
    answer: asyncio.Future[types.ElicitResult]


_Notice = _Progress | _Asked | None


def _never_arrived(error: MCPError) -> bool:
    cause = error.__cause__
    # A GET that cannot connect was an attempt to rejoin the stream of a call that did arrive.
    is_unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST"
    return is_unsent or isinstance(error, SessionNotFoundError)


def _failure(error: MCPError) -> Settled:
    """Only a refusal of the request itself proves anything. Any other error may be a gateway's, after the work."""
    said = _results.cut(error.message, MAX_MESSAGE)
    if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
        return Settled(f"Error: {said}", "error")
    if isinstance(error, ConnectionClosedError):
        return outcomes.UNKNOWN
    return replace(outcomes.UNKNOWN, content=f"{outcomes.UNKNOWN.content} The server said: {said}")
