"""Who decided what, when, and what came of it.

The facts outlive a rollback or a deletion. What was asked and answered does so only under an audit retention.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast

from agui.durable import call_outcomes, records
from agui.durable.pauses import pause_key
from agui.durable.records import Policy
from agui.durable.runs import RunRecords, run_key
from agui.durable.views import CallOutcome, ClosingCause, DecidedAnswer, DecidedBatch, Via
from agui.interrupts.hashing import digest
from agui.interrupts.seal import Scope
from agui.ledger.ledger import Ledger
from agui.ledger.records import Change, claim_key
from agui.protocol.wire import JsonObject
from agui.runtime.whole_stream import STREAM_KEY
from agui.stores.base import Store

MAX_SCANNED = 2000


class Facts(TypedDict):
    """An entry as it is stored, less anything that a user or a model wrote. The first release has only the required."""

    caller: str
    thread: str
    run: str | None
    paused: str | None
    batch: str
    """With the scope, it gives the entry's key. An entry that is no claim has a name here that no batch has."""
    keys: list[str]
    by: str | None
    at: int
    via: Via
    answers: list[DecidedAnswer]
    """One has an `outcome` here only if that was known from the start."""
    agent: NotRequired[str]
    until: NotRequired[float]
    """When the entry is forgotten."""
    pause: NotRequired[str]
    """The key of the pause that went unanswered."""
    cause: NotRequired[ClosingCause]
    grant: NotRequired[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    reader: str | None
    """Only what concerns this person. None for an auditor."""
    person: str | None = None
    thread: str | None = None
    tool: str | None = None
    since: int = 0
    until: int | None = None

    def passes(self, facts: Facts) -> bool:
        return (
            {self.reader, self.person} - {None} <= _people(facts)
            and self.thread in (None, facts["thread"])
            and (self.tool is None or any(answer.get("toolName") == self.tool for answer in facts["answers"]))
        )


class Decisions:
    def __init__(self, store: Store, policy: Policy, runs: RunRecords) -> None:
        self._store = store
        self._policy = policy
        self._runs = runs

    def adding(self, scope: Scope, facts: Facts, details: list[JsonObject], *, kept: float, at_least: float) -> Change:
        """An entry, to be written with what it tells of. For `kept` seconds, nothing erases it."""
        key = pause_key(scope, facts["batch"])
        erasable = max(self._policy.thread_retention, at_least)
        ttl = max(erasable, kept)
        change = Change(
            {
                f"decision:{key}": records.encode({**facts, "agent": scope.agent, "until": time.time() + ttl}, ttl),
                f"detail:{key}": records.encode({"answers": details}, erasable),
            }
        )
        change.members[_of_thread(scope), records.oldest_first(facts["at"], key)] = erasable
        for person in (None, *_people(facts)):
            change.members[_listing(scope.agent, person), records.newest_first(facts["at"], key)] = ttl
        if kept:
            # Under a name that no deletion knows, not even that of a replica without this setting.
            change.entries[f"kept:{key}"] = records.encode({"answers": details}, kept)
        return change

    def dropping(self, key: str) -> Change:
        return Change(dict.fromkeys(f"{kind}:{key}" for kind in ("decision", "detail", "kept")))

    async def exists(self, scope: Scope, batch: str) -> bool:
        return await self._facts_of([pause_key(scope, batch)]) != [None]

    async def get(self, agent: str, key: str) -> DecidedBatch | None:
        (facts,) = await self._facts_of([key])
        return await self._shown(agent, key, facts) if facts else None

    async def page(
        self, agent: str, wanted: Wanted, *, limit: int, after: str
    ) -> tuple[list[DecidedBatch], str | None]:
        """The newest first, and the cursor of the next page."""
        shown: list[DecidedBatch] = []
        scanned = 0
        if wanted.until is not None:
            after = max(after, records.newest_first(wanted.until - 1, ""))
        last = records.newest_first(wanted.since - 1, "") if wanted.since else None
        async for members in records.scan(self._store, _listing(agent, wanted.reader or wanted.person), after):
            keys = [records.key_of(member) for member in members]
            for member, key, facts in zip(members, keys, await self._facts_of(keys), strict=True):
                if last and member > last:
                    return shown, None
                # An answer that lost its race has left a member too.
                if facts and member == records.newest_first(facts["at"], key) and wanted.passes(facts):
                    if len(shown) == limit:
                        return shown, after
                    shown.append(await self._shown(agent, key, facts))
                after = member
            if (scanned := scanned + len(members)) >= MAX_SCANNED:
                return shown, after
        return shown, None

    async def concerns(self, key: str, person: str) -> bool:
        """Whether this batch was decided, by this person or for them."""
        (facts,) = await self._facts_of([key])
        return facts is not None and person in _people(facts)

    async def keep_outcomes(self, agent: str, key: str, told: CallOutcome | None = None) -> bool:
        """Copy final outcomes from the ledger, which forgets them long before the entry. True if no more can come."""
        raw_facts, raw = await self._store.get([f"decision:{key}", f"outcome:{key}"])
        if raw_facts is None:
            return True
        facts = cast(Facts, records.decode(raw_facts))
        found = [told] if told else await self._outcomes(agent, facts, raw)
        final = [outcome if outcome in call_outcomes.FINAL else None for outcome in found]
        entry = records.encode({"outcomes": final}, max(self._until(facts) - time.time(), 1))
        is_news = any(final) and entry.value != raw
        if is_news and not await self._store.write({f"outcome:{key}": entry}, expect={f"outcome:{key}": raw}):
            return False
        return all(final) or ("running" not in found and await self._store.get([claim_key(facts["batch"])]) == [None])

    async def erase(self, scope: Scope, *, since: int, runs: Collection[str] = ()) -> None:
        """Blank the answers that a thread got after a moment or by these runs, and the results of their work."""
        async for members in records.scan(self._store, _of_thread(scope)):
            for facts in filter(None, await self._facts_of([records.key_of(member) for member in members])):
                if facts["at"] >= since or facts["run"] in runs:
                    await self.erase_batch(scope, facts["batch"], facts["keys"])

    async def erase_batch(self, scope: Scope, batch: str, keys: Sequence[str]) -> None:
        await self.keep_outcomes(scope.agent, pause_key(scope, batch))
        await Ledger(self._store, scope).erase(batch, [*keys, STREAM_KEY])
        await self._store.write({f"detail:{pause_key(scope, batch)}": None})

    async def _facts_of(self, keys: Sequence[str]) -> list[Facts | None]:
        found = await self._store.get([f"decision:{key}" for key in keys])
        return [cast(Facts, records.decode(raw)) if raw else None for raw in found]

    def _until(self, facts: Facts) -> float:
        return facts.get("until", facts["at"] / 1_000_000 + self._policy.thread_retention)

    async def _outcomes(self, agent: str, facts: Facts, raw: bytes | None) -> list[CallOutcome]:
        scope, batch = Scope(agent, facts["caller"], facts["thread"]), facts["batch"]
        kept = records.decode(raw)["outcomes"] if raw else [None] * len(facts["answers"])
        outcomes: list[CallOutcome] = []
        for index, (answer, known) in enumerate(zip(facts["answers"], kept, strict=True)):
            # A generator words a refusal as it likes, so its result would pass for the tool's.
            refused = answer.get("approved") is False or (
                answer["status"] == "cancelled" and "toolCallId" not in answer
            )
            outcome: CallOutcome | None = known or answer.get("outcome") or ("not-run" if refused else None)
            if outcome is None:
                key, is_call = answer.get("toolCallId", f"{batch}:{index}"), "toolCallId" in answer
                outcome = await call_outcomes.look_up(self._store, scope, batch, key, is_call=is_call)
            if outcome is None:
                is_alive = await self._runs.is_alive(run_key(agent, scope.caller, str(facts["run"])))
                outcome = "running" if is_alive else "unknown"
            outcomes.append(outcome)
        return outcomes

    async def _shown(self, agent: str, key: str, facts: Facts) -> DecidedBatch:
        detail, kept, outcomes = await self._store.get([f"{kind}:{key}" for kind in ("detail", "kept", "outcome")])
        whole = kept or detail
        details = records.decode(whole, exact=True)["answers"] if whole else [{}] * len(facts["answers"])
        parts = zip(facts["answers"], details, await self._outcomes(agent, facts, outcomes), strict=True)
        shown: DecidedBatch = {
            "batchId": facts.get("pause", key),
            "agent": agent,
            "threadId": facts["thread"],
            "interruptedRunId": facts["paused"],
            "runId": facts["run"],
            "requester": facts["caller"],
            "decidedBy": facts["by"],
            "decidedAt": records.timestamp(facts["at"]),
            "via": facts["via"],
            "answers": [answer | more | {"outcome": outcome} for answer, more, outcome in parts],
            "erased": whole is None,
        }
        if "cause" in facts:
            shown["cause"] = facts["cause"]
        if "grant" in facts:
            shown["grantId"] = facts["grant"]
        return shown


def _people(facts: Facts) -> set[str]:
    voters = [vote["by"] for answer in facts["answers"] for vote in answer.get("votes", ())]
    return set(filter(None, [facts["caller"], facts["by"], *voters]))


def _of_thread(scope: Scope) -> str:
    return f"decisions:{digest(*scope)}"


def _listing(agent: str, person: str | None) -> str:
    return f"audit:{digest(agent)}" if person is None else f"decided:{digest(agent, person)}"
