"""Checks a sequence of parsed events, and carries on after a fault without reporting its echoes."""

from collections.abc import Callable

from agui.conformance.endings import check_failed, check_finished
from agui.conformance.report import Report
from agui.conformance.shapes import ShapeChecker
from agui.conformance.thread import RunFacts, ThreadChecker
from agui.protocol import wire
from agui.protocol.chunks import ChunkExpander
from agui.protocol.ordering import OrderError, StreamState

MAX_REMEMBERED_IDS = 100_000

Listener = Callable[[wire.Event], None]
"""Gets each event that a tolerant client would act on, with chunks expanded."""


class EventChecker:
    def __init__(self, report: Report, request: wire.RunInput | None, listener: Listener | None = None) -> None:
        self._report = report
        self._listener = listener
        self._shapes = ShapeChecker(report)
        self._chunks = ChunkExpander()
        self._order = StreamState()
        self._thread = ThreadChecker(report, request)
        self._run_is_assumed = False
        self._last_fault: tuple[str, str] | None = None

    def feed(self, value: object) -> None:
        event = self._shapes.check(value)
        if event is None:
            self._follow_broken_event(value)
            return
        try:
            expanded = self._chunks.feed(event)
        except OrderError as error:
            self._flag(error)
            return
        for event in expanded:
            if self._take(event) and self._listener:
                self._listener(event)
        if self._report.events % 1024 == 0 and self._thread.size > MAX_REMEMBERED_IDS:
            self._thread.forget()
            self._order.forget_closed()

    def end(self) -> None:
        if self._order.phase == "running" and not self._run_is_assumed:
            self._report.flag("truncated", "RUN_FINISHED or RUN_ERROR", "the end of the stream")
        elif self._order.phase == "new":
            self._report.flag("first-event", "RUN_STARTED or RUN_ERROR", "the end of the stream")
        self._thread.end()

    def _take(self, event: wire.Event) -> bool:
        kind, phase = event["type"], self._order.phase
        if kind == "RUN_STARTED" and phase == "running" and self._run_is_assumed:
            self._order = StreamState()
        try:
            self._order.feed(event)
        except OrderError as error:
            self._flag(error)
            if not self._recover(error, event):
                return False
        self._thread.feed(event)
        if kind == "RUN_STARTED":
            self._run_is_assumed = False
        elif kind == "RUN_FINISHED":
            check_finished(event, self._thread, self._report)
        elif kind == "RUN_ERROR":
            check_failed(event, self._thread, self._report, after_finish=phase == "finished")
        return True

    def _recover(self, error: OrderError, event: wire.Event) -> bool:
        """Puts the state machine where the producer seems to think that it is, and tries the event again."""
        if error.rule in ("first-event", "after-terminal"):
            self._assume_run()
        elif error.rule == "nested-run":
            self._order = StreamState()
        elif error.rule == "open-at-finish":
            for closer in self._order.closing_events():
                self._order.feed(closer)
        try:
            self._order.feed(event)
        except OrderError:
            return False
        return True

    def _follow_broken_event(self, value: object) -> None:
        kind = value.get("type") if isinstance(value, dict) else None
        if kind == "RUN_STARTED":
            self._assume_run()
        elif kind in ("RUN_FINISHED", "RUN_ERROR") and self._order.phase != "failed":
            self._chunks.end()
            self._order.feed({"type": "RUN_ERROR"})

    def _assume_run(self) -> None:
        self._order = StreamState()
        self._order.feed({"type": "RUN_STARTED"})
        self._thread.run = RunFacts(is_resume=self._thread.run.is_resume)
        self._run_is_assumed = True

    def _flag(self, error: OrderError) -> None:
        if self._last_fault != (error.rule, error.expected):  # Every delta of an unopened message has the same fault.
            self._report.flag(error.rule, error.expected, error.actual)
        self._last_fault = (error.rule, error.expected)
