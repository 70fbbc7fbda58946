"""From a source's pauses to sealed interrupts."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agui.dialects.interrupt import build_interrupt
from agui.interrupts.pause import Call, ClientSchemas, Pause, Prompt
from agui.interrupts.refusal import Refusal
from agui.interrupts.resume import MAX_BATCH, Plan, vouch
from agui.interrupts.seal import Seal, Sealer, SealTooLarge, argument_digest
from agui.runtime.run import Run
from agui.runtime.source import Ending, RunFailure

log = logging.getLogger("agui.runtime")


def client_tool_pause(call: Call, client_schemas: ClientSchemas | None = None) -> Pause:
    """Tells a client that `holds_calls` to run a frontend call now. The answer is the tool's output."""
    prompt = Prompt(reason="tanstack:client_tool_execution", client_schemas=client_schemas)
    return Pause(kind="client-tool", prompt=prompt, call=call)


def plan_seals(run: Run, ending: Ending, plan: Plan, trace: str | None) -> list[Seal]:
    pauses = ending.pauses
    if len(pauses) > MAX_BATCH:
        raise RunFailure(f"A run may raise at most {MAX_BATCH:,} interrupts at once.", code="pause-too-large")
    batch = next((pause.batch for pause in pauses if pause.batch), None) or secrets.token_urlsafe(16)
    shared = {
        "carry": ending.carry,
        "pending": [vouch(call) for call in ending.pending] or None,
        "held": [vouch(call) for call in ending.held] or None,
        "state": None if run.dialect.keeps_state else run.current_state() or None,
        "trace": trace,
    }
    # A client that takes no snapshots still holds an edited call as it was first sealed.
    earlier = {item.seal.pause.anchor.id: item.seal.argument_digests for item in plan.opened if item.seal.pause.anchor}
    seals = [
        Seal(pause=pause, run_id=run.run_id, batch=batch, index=i, size=len(pauses)) for i, pause in enumerate(pauses)
    ]
    for seal in seals:
        if anchor := seal.pause.anchor:
            seal.argument_digests = sorted({argument_digest(anchor.arguments), *earlier.get(anchor.id, ())})
    seals[0].shared = {key: value for key, value in shared.items() if value is not None}
    return seals


def seal_interrupts(
    run: Run, seals: Sequence[Seal], sealer: Sealer, refusals: Sequence[Refusal] = ()
) -> list[dict[str, Any]]:
    """The wire interrupts for a batch. After `refusals`, each one at fault says what was wrong."""
    faults = {}
    for refusal in refusals:
        opened = sealer.open(refusal.interrupt_id, run.scope) if refusal.interrupt_id else None
        faults[opened.index if opened else None] = refusal
    interrupts = []
    for seal in seals:
        token = _token(replace(seal, run_id=run.run_id), sealer, run)
        schemas = run.dialect.advertise(seal.pause, run.tools)
        interrupt = build_interrupt(seal.pause, schemas, token=token, run_id=run.run_id, index=seal.index)
        if fault := faults.get(seal.index) or faults.get(None):
            interrupt["message"] = f"{fault} {interrupt.get('message', '')}".strip()
            interrupt["metadata"] |= fault.as_metadata()
        interrupts.append(interrupt)
    return interrupts


def _token(seal: Seal, sealer: Sealer, run: Run) -> str:
    try:
        return sealer.seal(seal, run.scope)
    except SealTooLarge as error:
        if seal.shared and "state" in seal.shared:
            log.warning("the state is too large for a seal, and this client does not send it back")
            return _token(replace(seal, shared={k: v for k, v in seal.shared.items() if k != "state"}), sealer, run)
        raise RunFailure(f"The pause is too large: {error}.", code="pause-too-large") from error
