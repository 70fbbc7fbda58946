"""Who decided what, and when. The facts outlive a rollback or a deletion; what was asked and answered does not."""

import time
from collections.abc import Collection, Sequence

from agui.durable import records
from agui.durable.pauses import inbox_id, pause_key
from agui.durable.records import Policy
from agui.durable.views import DecidedAnswer, DecidedBatch
from agui.interrupts.hashing import digest
from agui.interrupts.resume import Answer
from agui.interrupts.seal import Scope
from agui.ledger.ledger import Ledger
from agui.ledger.records import Change, Claim
from agui.protocol.wire import JsonObject
from agui.runtime.run import Run
from agui.runtime.whole_stream import STREAM_KEY
from agui.stores.base import Store

MAX_SCANNED = 2000


class Decisions:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self._retention = policy.thread_retention

    async def prepare(self, run: Run, claim: Claim, via: str) -> Change:
        """Index a run's answers, and return their records to be written with the claim. That write may yet lose."""
        scope, batch = run.scope, run.admission.resume.batch
        key = pause_key(scope, claim.batch)
        ttl = max(self._retention, claim.until - time.time())
        await self._store.index(_of_thread(scope), records.oldest_first(claim.at, key), ttl)
        for person in {scope.caller, claim.by}:
            await self._store.index(_of_person(scope.agent, person), records.newest_first(claim.at, key), ttl)
        facts = {
            "caller": scope.caller,
            "thread": scope.thread,
            "run": run.run_id,
            "paused": run.parent_run_id,
            "batch": claim.batch,
            "keys": list(batch.keys if batch else ()),
            "by": claim.by,
            "at": claim.at,
            "via": via,
            "answers": [_facts(answer, inbox_id(key, index)) for index, answer in enumerate(run.answers)],
        }
        detail = {"answers": [_detail(answer) for answer in run.answers]}
        return Change({f"decision:{key}": records.encode(facts, ttl), f"detail:{key}": records.encode(detail, ttl)})

    async def exists(self, scope: Scope, batch: str) -> bool:
        return await self._facts_of([pause_key(scope, batch)]) != [None]

    async def page(
        self, agent: str, person: str, *, thread: str | None, limit: int, after: str
    ) -> tuple[list[DecidedBatch], str | None]:
        """Those that a person made or asked for, the newest first, and the cursor of the next page."""
        shown: list[DecidedBatch] = []
        scanned = 0
        async for members in records.scan(self._store, _of_person(agent, person), after):
            keys = [records.key_of(member) for member in members]
            for member, key, raw in zip(members, keys, await self._facts_of(keys), strict=True):
                facts = records.decode(raw) if raw else None
                # An answer that lost its race has left a member too.
                if facts and member == records.newest_first(facts["at"], key) and _concerns(facts, person, thread):
                    if len(shown) == limit:
                        return shown, after
                    (detail,) = await self._store.get([f"detail:{key}"])
                    shown.append(_shown(key, facts, records.decode(detail, exact=True) if detail else None))
                after = member
            if (scanned := scanned + len(members)) >= MAX_SCANNED:
                return shown, after
        return shown, None

    async def concerns(self, key: str, person: str) -> bool:
        """Whether this batch was decided, by this person or for them."""
        facts = [records.decode(raw) for raw in await self._facts_of([key]) if raw]
        return any(_concerns(item, person) for item in facts)

    async def erase(self, scope: Scope, *, since: int, runs: Collection[str] = ()) -> None:
        """Blank the answers that a thread got after a moment or by these runs, and the results of their work."""
        async for members in records.scan(self._store, _of_thread(scope)):
            keys = [records.key_of(member) for member in members]
            for facts in [records.decode(raw) for raw in await self._facts_of(keys) if raw]:
                if facts["at"] >= since or facts["run"] in runs:
                    await self.erase_batch(scope, facts["batch"], facts["keys"])

    async def erase_batch(self, scope: Scope, batch: str, keys: Sequence[str]) -> None:
        await Ledger(self._store, scope).erase(batch, [*keys, STREAM_KEY])
        await self._store.write({f"detail:{pause_key(scope, batch)}": None})

    async def _facts_of(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        return await self._store.get([f"decision:{key}" for key in keys])


def _concerns(facts: JsonObject, person: str, thread: str | None = None) -> bool:
    return person in (facts["caller"], facts["by"]) and thread in (None, facts["thread"])


def _facts(answer: Answer, interrupt_id: str) -> DecidedAnswer:
    facts: DecidedAnswer = {"interruptId": interrupt_id, "status": "cancelled" if answer.cancelled else "resolved"}
    if call := answer.pause.call:
        facts |= {"toolCallId": call.id, "toolName": call.name}
    if answer.pause.kind == "approval" and not answer.cancelled:
        facts |= {"approved": answer.payload["approved"], "edited": "editedArgs" in answer.payload}
    return facts


def _detail(answer: Answer) -> JsonObject:
    detail = {"arguments": answer.pause.shown_arguments} if answer.pause.call else {}
    return detail | ({} if answer.cancelled else {"payload": answer.accepted})


def _shown(key: str, facts: JsonObject, detail: JsonObject | None) -> DecidedBatch:
    answers = facts["answers"]
    return {
        "batchId": key,
        "threadId": facts["thread"],
        "interruptedRunId": facts["paused"],
        "runId": facts["run"],
        "requester": facts["caller"],
        "decidedBy": facts["by"],
        "decidedAt": records.timestamp(facts["at"]),
        "via": facts["via"],
        "answers": [one | more for one, more in zip(answers, detail["answers"], strict=True)] if detail else answers,
        "erased": detail is None,
    }


def _of_thread(scope: Scope) -> str:
    return f"decisions:{digest(*scope)}"


def _of_person(agent: str, person: str) -> str:
    return f"decided:{digest(agent, person)}"
