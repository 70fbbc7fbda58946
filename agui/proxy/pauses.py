"""From what the upstream asks to pauses that are safe to seal: each tied to its own call, and to one claim."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agui.interrupts.pause import DEFAULT_LIFETIME, MAX_LIFETIME, Call, Pause, now_micros
from agui.ledger.outcomes import Settled
from agui.protocol import codec
from agui.protocol.wire import Event
from agui.proxy.asks import ANY_ARGUMENTS, Ask, is_usable
from agui.proxy.history import invented_id, upstream_id
from agui.proxy.notes import Notes, PauseNote, digest
from agui.proxy.tracking import Tracked, Tracker, arguments_of

REPLACED = Settled("Not run: the upstream asked for approval of other arguments.", "not-run")


class Stuck(Exception):
    """The upstream waits for an answer that can no longer be given, or for a call that it never made."""


@dataclass(slots=True)
class Raised:
    pauses: list[Pause]
    identity: str
    generation: int


class PauseMaker:
    def __init__(
        self,
        asks: Sequence[Ask],
        tracker: Tracker,
        notes: Notes,
        thread: str,
        lifetime_of: Callable[[Iterable[str]], float | None],
    ) -> None:
        """`lifetime_of` is given the names of the tools that wait."""
        self._asks = asks
        self._tracker = tracker
        self._notes = notes
        self._lifetime_of = lifetime_of
        self._lifetime: float | None = None
        self.found = self._match()
        """The call that each ask is about, where the upstream has shown one."""
        self.events: list[Event] = []
        """What the client must be shown, whether or not pauses come of it."""
        self._identity = digest(thread, sorted(digest(*_identity_of(ask)) for ask in asks))

    def mend(self) -> list[Event]:
        """What an upstream says that it will run outranks what it streamed."""
        return [
            event
            for ask, tracked in zip(self._asks, self.found, strict=True)
            if ask.action and tracked and tracked.streamed and not tracked.answered and tracked.name == ask.action[0]
            for event in self._tracker.mend(tracked, codec.dumps_text(ask.action[1]))
        ]

    async def make(self, *, asked_at: int, must_be_noted: bool) -> Raised:
        """`asked_at` is when the request went upstream, or for a resume, when its answer had been taken.

        `must_be_noted` is for an earlier pause that cannot be judged without the calls in its note.
        """
        made = [tracked for tracked in self._tracker.unanswered() if not tracked.sealed]
        occasion = [tracked.parent for tracked in made]
        calls = [one and self._as_it_will_run(one, ask) for ask, one in zip(self._asks, self.found, strict=True)]
        note = await self._notes.pause(self._identity)
        tools = [tracked.name for tracked in self._tracker.unanswered()] + [
            ask.action[0] for ask in self._asks if ask.action
        ]
        if note and not tools:
            tools = [Call(*call).name for call in (*note.calls, *note.held) if call]
        self._lifetime = self._lifetime_of(tools)
        if note and self._repeats(note, calls, made, asked_at):
            if not made:
                calls = [self._recall(call) for call in note.calls]
                for held in note.held:
                    self._recall(held)
        elif must_be_noted:
            raise Stuck
        else:
            self._refuse_echoes([tracked for tracked in made if tracked in calls], note)
            calls = [
                call or self._unstreamed(at, ask) for at, (ask, call) in enumerate(zip(self._asks, calls, strict=True))
            ]
            note = PauseNote(
                generation=note.generation + 1 if note else 0,
                since=now_micros(),
                occasion=occasion,
                calls=[list(call.call) if call else None for call in calls],
                held=[list(tracked.call) for tracked in self._tracker.unanswered() if tracked not in calls],
            )
            await self._notes.keep_pause(self._identity, note)
        batch = digest(self._identity, note.generation)
        # Raised again, it is issued anew, since the request that it answers has closed the earlier seals.
        issued = now_micros()
        if self._lifetime and note.state == "open":
            self._lifetime -= (issued - note.since) / 1e6
        pauses, anchored = [], set()
        for ask, tracked in zip(self._asks, calls, strict=False):
            # A call settles once, so a second question about it stands alone.
            call = tracked.call if tracked and tracked.id not in anchored else None
            anchored.add(call and call.id)
            pauses.append(self._pause(ask, call, batch, issued))
        return Raised(pauses, self._identity, note.generation)

    def _repeats(self, note: PauseNote, calls: list[Tracked | None], made: list[Tracked], asked_at: int) -> bool:
        """Whether this is the noted pause again, and not a new one under the same ids."""
        if note.state == "closed" and note.since <= asked_at:
            return False
        lapsed = time.time() > note.since / 1e6 + (self._lifetime or DEFAULT_LIFETIME)
        lapsed |= any(ask.deadline is not None and ask.deadline < time.time() for ask in self._asks)
        if not made:
            if note.state != "open" or lapsed:
                raise Stuck
            return True
        if lapsed or [tracked.parent for tracked in made] != note.occasion:
            return False
        if note.state != "open":
            # Once the client holds the earlier call's result, the same id is a later call.
            return not any(upstream_id(tracked.id) in self._tracker.history.results for tracked in made)
        # By value: LangGraph spells the arguments one way in its stream and another in its snapshots.
        noted = [call and _action_of(Call(*call)) for call in note.calls]
        return [tracked and _action_of(tracked.call) for tracked in calls] == noted

    def _match(self) -> list[Tracked | None]:
        free = self._tracker.unanswered()
        found: list[Tracked | None] = []
        for ask in self._asks:
            if ask.call_id:
                tracked = self._tracker.latest.get(upstream_id(ask.call_id))
            else:
                tracked = next(
                    (one for one in free if ask.action and _action_of((one.again or one).call) == ask.action), None
                )
            if tracked in free:
                free.remove(tracked)
            found.append(tracked)
        # A call whose arguments were lost is known by its name and its turn, unless that leaves a doubt.
        unmatched: dict[str, list[int]] = {}
        for at, ask in enumerate(self._asks):
            if ask.action and not ask.call_id and found[at] is None:
                unmatched.setdefault(ask.action[0], []).append(at)
        for name, places in unmatched.items():
            calls = [one for one in free if one.streamed and one.name == name]
            if len(calls) == len(places):
                for at, tracked in zip(places, calls, strict=True):
                    found[at] = tracked
        return found

    def _as_it_will_run(self, tracked: Tracked, ask: Ask) -> Tracked | None:
        """A call that is settled, or that would run with other arguments than it shows, is shown again as a new one."""
        if ask.kind != "approval" and tracked.answered:
            ask.call_id = None
            return None
        # An upstream that asks for the same approval again has not taken the edit.
        unedited = tracked.sealed if ask.kind == "approval" else None
        action = ask.action or _action_of(tracked.again.call if tracked.again else unedited or tracked.call)
        if not tracked.answered:
            if not tracked.declined and (ask.kind != "approval" or action == _action_of(tracked.call)):
                return tracked
            self.events.append(self._tracker.settle(tracked, tracked.declined or REPLACED))
        return self._announce(Call(tracked.id, action[0], codec.dumps_text(action[1])), ask)

    def _refuse_echoes(self, made: list[Tracked], note: PauseNote | None) -> None:
        """An upstream may stream a call that it found in the client's history as if the model had just made it."""
        vouched = {_likeness(Call(*call)) for call in (*note.calls, *note.held) if call} if note else set()
        unvouched = set(map(_likeness, self._tracker.latest_of_client)) - vouched
        if any(_likeness(tracked.call) in unvouched for tracked in made):
            raise Stuck

    def _unstreamed(self, at: int, ask: Ask) -> Tracked | None:
        """An upstream may have found such a call in the client's history, and then nothing vouches for it."""
        theirs = list(self._tracker.history.by_id.values())
        if ask.call_id and any(upstream_id(call.id) == upstream_id(ask.call_id) for call in theirs):
            raise Stuck
        if ask.action is None:
            return None
        if any(_action_of(call) == ask.action for call in self._tracker.latest_of_client):
            raise Stuck
        call_id = ask.call_id or invented_id(self._identity, at)
        return self._announce(Call(call_id, ask.action[0], codec.dumps_text(ask.action[1])), ask)

    def _announce(self, call: Call, ask: Ask) -> Tracked:
        tracked, events = self._tracker.announce(call, owner=ask.subagent_run_id)
        self.events += events
        return tracked

    def _recall(self, call: list[str] | None) -> Tracked | None:
        if call is None:
            return None
        tracked, events = self._tracker.recall(Call(*call))
        self.events += events
        return tracked

    def _pause(self, ask: Ask, call: Call | None, batch: str, issued: int) -> Pause:
        limits = [] if self._lifetime is None else [max(self._lifetime, 0)]
        if ask.deadline is not None:
            limits += [max(ask.deadline - issued / 1e6, 0), MAX_LIFETIME]
        kind, private = ask.kind, ask.private
        if call is None:
            kind = "generic"
            if ask.call_id:
                private = private | {"call": ask.call_id}
            if ask.kind == "approval":
                ask.prompt.response_schema = ask.schema
        for name in ("response_schema", "input_schema", "approve_schema", "deny_schema"):
            if (schema := getattr(ask.prompt, name)) and not is_usable(schema):
                # The upstream then judges the answer itself.
                setattr(ask.prompt, name, ANY_ARGUMENTS if name == "input_schema" else {})
        return Pause(
            kind=kind,
            prompt=ask.prompt,
            call=call,
            subagent_run_id=ask.subagent_run_id,
            private=private,
            expires_in=min(limits, default=None),
            issued=issued,
            batch=batch,
        )


def _identity_of(ask: Ask) -> tuple[object, ...]:
    if ask.call_id:
        return ask.private["id"], ask.call_id
    return ask.private["id"], ask.action, ask.prompt.message, None if ask.private["id"] else ask.prompt.metadata


def _action_of(call: Call) -> tuple[str, object]:
    return call.name, arguments_of(call)


def _likeness(call: Call) -> tuple[str, str, str]:
    return upstream_id(call.id), call.name, digest(arguments_of(call))
