"""Answers an upstream's pause with remembered approvals, so that nobody is asked."""

from collections.abc import Awaitable, Callable
from functools import partial

from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import Call
from agui.interrupts.refusal import RunFailure
from agui.interrupts.resume import Answer
from agui.interrupts.seal import Seal
from agui.ledger import outcomes
from agui.ledger.grants import Grant
from agui.ledger.outcomes import STATUS_KEY, Settled
from agui.proxy.failures import NotDelivered
from agui.proxy.policy import Policies
from agui.proxy.rounds import Round
from agui.runtime.run import Run
from agui.runtime.source import Ending

_NOT_SENT = outcomes.stopped("the remembered approval could not be used, so a person is asked")


async def answer_by_grants(
    run: Run, policies: Policies, paused: Ending, resume: Callable[[Round], Awaitable[Ending]]
) -> Ending | None:
    """None if a person must answer. An upstream takes a batch whole, so grants must cover all of it."""
    granted: list[tuple[Grant, Call]] = []
    for pause in paused.pauses:
        policy = policies.of_pause(pause)
        if not (policy and pause.call and (grant := await run.grants.find(policy))):
            return None
        granted.append((grant, pause.call))
    if not granted or paused.pending:
        return None
    outcome: Ending | RunFailure | None = None

    async def work(at: int) -> Settled:
        """Each use is on record before the one request that carries them all out."""
        nonlocal outcome
        if at + 1 < len(granted):
            await run.under_grant(*granted[at + 1], partial(work, at + 1))
        else:
            try:
                outcome = await resume(_approving(run, paused))
            except NotDelivered:
                pass
            except RunFailure as failure:
                outcome = failure
        return _result(run, granted[at][1]) if outcome else _NOT_SENT

    await run.under_grant(*granted[0], partial(work, 0))
    if isinstance(outcome, RunFailure):
        raise outcome
    return outcome


def _approving(run: Run, paused: Ending) -> Round:
    size = len(paused.pauses)
    seals = [
        Seal(pause=pause, run_id=run.run_id, batch=pause.batch or "", index=at, size=size, argument_digests=())
        for at, pause in enumerate(paused.pauses)
    ]
    answers = [
        Answer(interrupt_id="", seal=seal, cancelled=False, payload={"approved": True}, failed=False, intact=True)
        for seal in seals
    ]
    return Round(run.transcript(), answers, paused.held, paused.carry)


def _result(run: Run, call: Call) -> Settled:
    result = HistoryCalls(run.transcript()).results.get(call.id)
    return Settled(result["content"], result.get("metadata", {}).get(STATUS_KEY, "ok")) if result else outcomes.UNKNOWN
