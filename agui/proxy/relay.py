"""One run of a proxied agent: what is sent upstream, what comes back, and how the run ends."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from agui.interrupts.packing import pack_pause, unpack_pause
from agui.interrupts.pause import Call, now_micros
from agui.interrupts.refusal import RunFailure
from agui.interrupts.resume import Answer
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled, result_event
from agui.protocol import codec
from agui.protocol.wire import Event, JsonObject, Outcome
from agui.proxy import attachments, failures
from agui.proxy.failures import NotDelivered, UpstreamError, UpstreamFailure
from agui.proxy.grants import answer_by_grants
from agui.proxy.history import calls_of
from agui.proxy.notes import Notes, digest
from agui.proxy.pauses import PauseMaker, Stuck
from agui.proxy.policy import Policies, Ungated, guarded_by, stands_before_a_rule
from agui.proxy.quirks import langgraph, microsoft, read_asks, tanstack
from agui.proxy.repair import Repair
from agui.proxy.requests import Requests, refuse_unsealed_answers
from agui.proxy.rounds import Round
from agui.proxy.snapshots import Reconciled
from agui.proxy.threads import UpstreamThread
from agui.proxy.tracking import NO_RESULT, Tracked, Tracker, declined, is_broken
from agui.runtime.guard import Sink
from agui.runtime.run import Run
from agui.runtime.source import Ending
from agui.runtime.whole_stream import run_once

logger = logging.getLogger("agui.proxy")

Exchange = Callable[[JsonObject, Run], AsyncGenerator[list[Any], None]]

CARRY_VERSION = 1
MAX_GRANTED_ROUNDS = 50
"""An upstream counts its steps anew after each pause. Past this many that grants answered, a person is asked."""
LINGER_SECONDS = 2.0
"""How long an upstream may keep its stream open after RUN_FINISHED, which a RUN_ERROR may still follow."""


class Settings(NamedTuple):
    raw_events: bool
    expires_in: float | None
    server_tools: frozenset[str]
    warn_of_unknown: Callable[[str], None]
    policies: Policies
    makes_pause: Callable[[Call], bool]
    """Whether the source itself stops this call where a rule asks for that."""


class Relay:
    def __init__(self, run: Run, exchange: Exchange, settings: Settings, start: Round | None = None) -> None:
        self._run = run
        self._round = start or Round(run.messages, run.answers, run.held, run.carry)
        self._exchange = exchange
        self._settings = settings
        self._repairs: Counter[str] = Counter()
        self._notes = Notes(run.store, run.scope, run.decisions_kept_for)
        self._thread = UpstreamThread(run, self._notes)
        self._requests = Requests(run, self._round, self._thread, settings.server_tools, self._repairs)
        self._tracker = Tracker(run, self._round, self._repairs, self._thread.watch)
        self._emit: Sink = run.emit
        self._edits = {answer.key: answer.edit for answer in self._round.answers if answer.edit is not None}
        self._unheard = False

    async def serve(self) -> Ending:
        run = self._run
        if not self._round.answers:
            refuse_unsealed_answers(run.forwarded_props)
        try:
            ending = await run_once(run, self._converse_with_grants)
        except NotDelivered:
            raise  # The pauses stay open, so no edit is shown.
        except RunFailure:
            await self._show_edits()
            raise
        finally:
            if self._repairs and logger.isEnabledFor(logging.INFO):
                counts = " ".join(f"{name}={count}" for name, count in sorted(self._repairs.items()))
                logger.info("%s: run %r repaired: %s", run.agent, run.run_id[:64], counts)
        await self._show_edits()
        return ending

    async def _converse_with_grants(self, emit: Sink) -> Ending:
        run, settings = self._run, self._settings
        ending = await self._converse(emit)
        for _ in range(MAX_GRANTED_ROUNDS if ending.pauses and settings.policies.configured else 0):
            resumed = await answer_by_grants(
                run,
                settings.policies,
                ending,
                lambda start: Relay(run, self._exchange, settings, start)._converse(emit),
            )
            if resumed is None:
                break
            ending = resumed
        return ending

    async def _converse(self, emit: Sink) -> Ending:
        self._emit = emit
        await self._thread.load()
        if not self._round.answers:
            return await self._go_on()
        if "deferred" in self._round.carry:
            return await self._take_client_outputs()
        try:
            ending = await self._resume()
        except NotDelivered as failure:
            raise NotDelivered(f"{failure} Send the same answer again.", code=failure.code) from None
        except RunFailure:
            await self._settle_after_failure()
            raise
        if ending is not None:
            return ending
        try:
            return await self._go_on()
        except NotDelivered as failure:
            raise UpstreamFailure(str(failure), code=failure.code) from None  # The answer itself was delivered.

    async def _resume(self) -> Ending | None:
        """None if the answers are settled, but the upstream has yet to hear the conversation as it stands."""
        _run, tracker, carry = self._run, self._tracker, self._round.carry
        unsent = await self._notes.mark(carry["pause"], carry["generation"], "sent")
        replaced = self._thread.has_left(carry) or self._was_replaced()
        if replaced and not all(map(declined, self._round.answers)):
            self._edits = {}
            await self._emit([tracker.settle(call, call.declined or _OUT_OF_DATE) for call in tracker.unanswered()])
            raise RunFailure("This interrupt is out of date: the conversation has moved on since.", code="stale")
        if replaced or self._is_withdrawal():
            await self._emit([tracker.settle(call, call.declined or _NOT_RUN) for call in tracker.unanswered()])
            return None
        request = self._requests.to_resume(carry)
        try:
            stream = await self._stream(request, resumed=True)
        except NotDelivered:
            if unsent:
                await self._notes.keep_pause(carry["pause"], unsent)
            raise
        except UpstreamError:
            # An upstream that has lost the pause, or cannot take a cancel, need not fail a call that is not to run.
            if tracker.spoke or not tracker.calls or not all(map(declined, self._round.answers)):
                raise
            await self._settle_after_failure()
            return None
        await self._notes.mark(carry["pause"], carry["generation"], "closed")
        self._unheard |= bool(self._requests.kept_back) or (not tracker.spoke and self._user_spoke_since_pause())
        await self._emit([*tracker.settle_sealed(only_declined=True), *tracker.settle_by_answers()])
        try:
            ending = await self._ending(stream, request, asked_at=now_micros())
        except Stuck:
            raise _unvouched() from None
        return None if self._unheard and not (ending.pauses or ending.pending or ending.cancelled) else ending

    def _was_replaced(self) -> bool:
        """Whether the upstream might take these answers for those of a later pause, which has the same id or none."""
        _run, latest = self._run, self._thread.note
        is_latest = latest.batch == digest(self._round.carry["pause"], self._round.carry["generation"])
        return not is_latest and not set(latest.ids).isdisjoint(
            answer.pause.private["id"] for answer in self._round.answers
        )

    def _is_withdrawal(self) -> bool:
        """Whether the calls are better closed here than by the upstream."""
        if any(answer.cancelled and stands_before_a_rule(answer.pause) for answer in self._round.answers):
            return True  # Any requester may cancel, and an upstream may take a cancel for a reason to go on.
        if any(answer.void for answer in self._round.answers):
            # A cancel that came too late must enter no tool code.
            return bool(self._round.held) or any(answer.pause.kind != "approval" for answer in self._round.answers)
        return (
            tanstack.misplaces_results(self._round.answers)
            and all(map(declined, self._round.answers))
            and self._user_spoke_since_pause()
        )

    async def _settle_after_failure(self) -> None:
        run, results = self._run, self._tracker.settle_sealed()
        await self._emit(results)
        # LangGraph knows its messages by id. Given a result under another id, it would hold two for one call for good.
        if langgraph.was_asked(self._round.answers[0]) and (results or not run.wire.keeps_result_ids):
            self._thread.move()
            await self._thread.keep_place()

    async def _go_on(self) -> Ending:
        thread = self._thread
        if thread.note.batch and "" in thread.note.ids:
            # This request may lead to another pause without an id, even if its reply is never seen.
            await self._notes.keep_latest(thread.home, None, thread.note.ids)
        if not self._round.answers and thread.is_contradicted():
            self._repairs["rewritten-history"] += 1
            thread.move()
        if thread.note.moves or thread.note.contents.refused:
            await thread.keep_place()  # Also so that it is not forgotten while the thread is in use.
        try:
            return await self._send_unstuck()
        except (UpstreamFailure, NotDelivered) as failure:
            if ending := await self._send_lighter(failure):
                return ending
            raise

    async def _send_unstuck(self) -> Ending:
        """An upstream thread that waits for an answer which cannot come is left for a new one."""
        shown = len(self._tracker.calls)
        try:
            return await self._send()
        except Stuck:
            if len(self._tracker.calls) > shown:  # It is too late to start again unnoticed.
                raise _unvouched() from None
        self._repairs["stuck-thread"] += 1
        self._thread.move()
        return await self._try_out()

    async def _send_lighter(self, failure: RunFailure) -> Ending | None:
        """Try again without attachments that may have been refused. None if that is not the cure."""
        thread, note = self._thread, self._thread.note
        moves = thread.may_keep_messages
        for marks in attachments.suspects(self._round.messages, note.contents.refused):
            if self._tracker.spoke or not failures.may_be_about_content(failure):
                break
            thread.note = replace(note, contents=replace(note.contents, refused=[*note.contents.refused, *marks]))
            if moves:
                thread.move()
            try:
                ending = await self._try_out()
            except (UpstreamFailure, NotDelivered) as again:
                failure = again
            else:
                self._repairs["refused-attachment"] += len(marks)
                return ending
        return None

    async def _try_out(self) -> Ending:
        """Send in a way that the thread keeps to only if the upstream takes it."""
        try:
            with self._thread.on_trial():
                ending = await self._send()
        except Stuck:
            raise _unvouched() from None
        await self._thread.keep_place()
        return ending

    async def _send(self) -> Ending:
        while True:
            request, asked_at = self._requests.to_go_on(), now_micros()
            try:
                stream = await self._stream(request, resumed=False)
            except UpstreamError as error:
                if error.code in microsoft.IS_WAITING:
                    raise Stuck from None
                if lost := langgraph.missed(str(error), self._thread.echoed):
                    await self._thread.forget_state()  # It has lost its thread, as in a restart.
                if self._tracker.spoke or not (lost or self._requests.leave_out_clash(str(error))):
                    raise
                self._repairs["lost-state" if lost else "server-tool-declared"] += 1
            else:
                return await self._ending(stream, request, asked_at=asked_at)

    async def _stream(self, request: JsonObject, *, resumed: bool) -> Repair:
        stream = Repair(self._repairs, self._settings.warn_of_unknown, raw_events=self._settings.raw_events)
        self._thread.begin_request()
        try:
            # A task of its own, or each delta would resume and suspend every coroutine above this one.
            await asyncio.create_task(self._read(stream, request, resumed))
        except UpstreamFailure:
            await self._show_true_calls(None)
            await self._watch_gates(self._tracker.ran, at_end=True)
            raise
        finally:
            self._run.usage.extend(stream.usage)
            finished = None if stream.failure else stream.finished
            paused = bool(stream.custom_interrupts or (finished and "interrupts" in finished.get("outcome", {})))
            await self._thread.remember(request, self._tracker.message_ids, finished=bool(finished), paused=paused)
        return stream

    async def _read(self, stream: Repair, request: JsonObject, resumed: bool) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as linger, aclosing(self._exchange(request, self._run)) as batches:
                async for batch in batches:
                    if stream.finished:
                        linger.reschedule(None)
                    if self._edits:
                        await self._show_edits()
                    events = stream.feed(batch)
                    if stream.only_text:
                        await self._emit(events)
                    else:
                        await self._pass_on(events, resumed)
                        await self._watch_gates(self._tracker.ran, at_end=False)
                    if stream.failure:
                        break
                    if stream.finished and not tanstack.may_go_on(stream.finished):
                        linger.reschedule(loop.time() + LINGER_SECONDS)
        except (TimeoutError, UpstreamFailure):
            if stream.finished is None or tanstack.may_go_on(stream.finished):
                raise
        if stream.failure:
            raise stream.failure
        if stream.finished is None:
            raise UpstreamFailure("The upstream's stream ended before its run did.", code=failures.CUT_OFF)
        await self._pass_on(stream.close(), resumed)

    async def _pass_on(self, events: list[Event], resumed: bool) -> None:
        start = 0
        for at, event in enumerate(events):
            if event["type"] == "MESSAGES_SNAPSHOT":
                await self._emit(self._tracker.translate(events[start:at]))
                snapshot = Reconciled(event["messages"], self._run.transcript(), self._tracker, resumed=resumed)
                self._unheard = bool(snapshot.unheard)
                await self._emit([*snapshot.events, {**event, "messages": snapshot.messages}])
                self._tracker.snapshot_sent()
                start = at + 1
        if rest := self._tracker.translate(events[start:]):
            await self._emit(rest)

    async def _watch_gates(self, calls: list[Tracked], *, at_end: bool) -> None:
        """End the run if one of these needed approval and had no pause. Those that are judged leave the list."""
        policies, tracker = self._settings.policies, self._tracker
        if not calls or not policies.configured:
            return
        if not at_end and any(tracked.sealed and not tracked.declined for tracked in tracker.unanswered()):
            return  # The results of approved calls come first.
        paused = {call.id for answer in self._round.answers for call in guarded_by(answer.pause)}
        for tracked in calls.copy():
            policy = policies.find(tracked.name)
            if policy and "when" in policy.rules and is_broken(tracked.call) and not at_end:
                continue  # A snapshot may yet bring its arguments.
            calls.remove(tracked)
            if tracked.id in paused or self._settings.makes_pause(tracked.call):
                continue
            if await policies.asks(tracked.call, self._run.caller):
                if self._thread.may_keep_messages and not at_end:  # It is cut off at a step that is not known.
                    self._thread.move()
                    await self._thread.keep_place()
                raise Ungated(self._run.agent, tracked.name, "the upstream did not pause for it, so it may have run")

    async def _ending(self, stream: Repair, request: JsonObject, *, asked_at: int) -> Ending:
        tracker, finished = self._tracker, stream.finished or Event(type="RUN_FINISHED")
        outcome = finished.get("outcome", Outcome(type="success"))
        asks = read_asks(outcome.get("interrupts", []), stream.custom_interrupts)
        outputs = {ask.call_id: ask.private["id"] for ask in asks if ask.kind == "client-tool"}
        asks = [ask for ask in asks if ask.kind != "client-tool"]
        policies = self._settings.policies
        maker = PauseMaker(
            asks, tracker, self._notes, request["threadId"], partial(policies.lifetime, limit=self._settings.expires_in)
        )
        await self._show_true_calls(maker)
        await self._watch_gates(tracker.ran, at_end=True)
        if not asks:
            pending = [tracked for tracked in tracker.unanswered() if self._is_clients(tracked)]
            if others := [tracked for tracked in tracker.unanswered() if tracked not in pending]:
                await self._emit([tracker.settle(tracked, tracked.declined or NO_RESULT) for tracked in others])
                await self._watch_gates(others, at_end=True)
            return Ending(
                pending=[tracked.call for tracked in pending],
                result=finished.get("result"),
                metadata=tanstack.without_marks(finished.get("metadata", {})) or None,
                cancelled=outcome.get("type") == "cancelled",
            )
        # A question does not say which calls its answer lets run, so all that have a rule must be known and held.
        is_unclear = bool(policies.configured) and any(ask.kind == "generic" for ask in asks)
        try:
            must_be_noted = is_unclear and langgraph.only_repeats(request, asks, stepped=self._thread.stepped)
            raised = await maker.make(asked_at=asked_at, must_be_noted=must_be_noted)
        finally:
            await self._emit(maker.events)
        batch = digest(raised.identity, raised.generation)
        await self._notes.keep_latest(self._thread.home, batch, [ask.private["id"] for ask in asks])
        asked = {pause.call.id for pause in raised.pauses if pause.call}
        others = [tracked for tracked in tracker.unanswered() if tracked.id not in asked]
        clients = [one for one in others if self._is_clients(one) and not (is_unclear and policies.find(one.name))]
        pending_calls = [tracked.call for tracked in clients]
        held = [tracked.call for tracked in others if tracked not in clients]
        if policies.configured:
            raised.pauses = [await policies.applied(pause, held, self._run) for pause in raised.pauses]
        carry = {"v": CARRY_VERSION, "thread": request["threadId"], "run": request["runId"]}
        carry |= {"pause": raised.identity, "generation": raised.generation}
        if request["threadId"] == self._thread.id:
            carry |= {"home": self._thread.home, "moves": self._thread.note.moves}
        carry |= {key: value for key, value in (("outputs", outputs), ("clashing", self._requests.clashing)) if value}
        if pauses := self._run.wire.hand_over(pending_calls, {}):
            # The upstream wants the frontend results with the answers, and this client runs a tool only when told to.
            deferred = {"pauses": [pack_pause(pause) for pause in raised.pauses], "held": held, "carry": carry}
            return Ending(pauses=pauses, carry={"v": CARRY_VERSION, "deferred": deferred})
        return Ending(pauses=raised.pauses, pending=pending_calls, held=held, carry=carry)

    async def _show_true_calls(self, maker: PauseMaker | None) -> None:
        """The stream has ended, so what each call's arguments are, and whether it counts at all, is now known."""
        tracker = self._tracker
        if not tracker.calls:
            return
        found = maker.found if maker else []
        await self._emit([*(maker.mend() if maker else ()), *tracker.end_calls()])
        asked = {tracked.parent for tracked in found if tracked}

        def still_counts(tracked: Tracked) -> bool:
            is_ruled = bool(found and self._settings.policies.find(tracked.name))  # A question may be about it.
            return tracked.parent in asked or self._is_clients(tracked) or is_ruled

        gone = tracker.let_go(keep=still_counts)
        await self._emit(tracker.restate(gone))

    def _is_clients(self, tracked: Tracked) -> bool:
        return not tracked.sealed and tracked.name in self._requests.tool_names

    async def _take_client_outputs(self) -> Ending:
        deferred = self._round.carry["deferred"]
        await self._emit([result_event(answer.key, _output_of(answer)) for answer in self._round.answers])
        pauses = [unpack_pause(packed) for packed in deferred["pauses"]]
        return Ending(pauses=pauses, held=[Call(*call) for call in deferred["held"]], carry=deferred["carry"])

    async def _show_edits(self) -> None:
        edits, self._edits = self._edits, {}
        await self._run.show_edits(edits)

    def _user_spoke_since_pause(self) -> bool:
        spoke = False
        for message in reversed(self._round.messages):
            if any(call.id in self._tracker.calls for call in calls_of(message)):
                return spoke
            spoke |= message["role"] == "user"
        return False


_NOT_RUN = outcomes.stopped(outcomes.CANCELLED, "cancelled")
_OUT_OF_DATE = outcomes.stopped("its interrupt was out of date")


def _output_of(answer: Answer) -> Settled:
    content = answer.payload if isinstance(answer.payload, str) else codec.dumps_text(answer.payload)
    return declined(answer) or Settled(content, "error" if answer.failed else "ok")


def _unvouched() -> UpstreamFailure:
    message = "The upstream asked about a call that it did not make, so there is nothing to approve."
    return UpstreamFailure(message, code=failures.UNVOUCHED)
