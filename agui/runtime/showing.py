"""An open approval as one reader is shown it: who is waited for, and the arguments as they now stand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NotRequired

from typing_extensions import TypedDict

from agui.dialects.interrupt import renamed, with_arguments
from agui.interrupts.refusal import ERROR_KEY
from agui.interrupts.seal import Scope, Seal, Sealer
from agui.interrupts.votes import APPROVAL_KEY
from agui.ledger.grants import Remember
from agui.ledger.rules import Standing
from agui.protocol.wire import Interrupt, JsonObject
from agui.runtime import voting
from agui.runtime.run import Caller
from agui.runtime.source import Source


class ApprovalView(TypedDict):
    canAnswer: bool
    needed: int
    approvedBy: list[str]
    editedBy: NotRequired[str]
    deniedBy: NotRequired[str]
    cancelledBy: NotRequired[str]
    remember: NotRequired[Remember]
    editable: NotRequired[list[str]]
    defaults: NotRequired[JsonObject]


@dataclass(frozen=True, slots=True)
class Showing:
    """One batch, for one reader."""

    source: Source
    standing: Standing
    requester: Caller
    reader: Caller

    async def can_answer(self, seal: Seal) -> bool:
        votes = self.standing.ballot.on(seal.key)
        if self.standing.claim:  # Nothing came of it, and it needs the same answer again.
            return await self.source.permits(voting.as_edited(seal.pause, votes.edit), self.requester, self.reader)
        return await voting.is_awaited(self.source, seal.pause, votes, self.requester, self.reader)

    async def interrupt(self, interrupt: Interrupt, seal: Seal, can_answer: bool) -> Interrupt:
        pause, votes = seal.pause, self.standing.ballot.on(seal.key)
        if pause.kind != "approval" or pause.call is None:
            return interrupt
        policy = self.source.policy(pause)
        if votes.shown or seal.shown:
            arguments = votes.edit or pause.shown_arguments
            message = await policy.describe(arguments, self.requester) if policy else f"Allow {pause.call.name}?"
            fault = interrupt["metadata"].get(ERROR_KEY, {}).get("message", "")
            interrupt = {**with_arguments(interrupt, arguments), "message": f"{fault} {message}".strip()}
        needed = await voting.needed(self.source, pause, votes, self.requester)
        view: ApprovalView = {"canAnswer": can_answer, "needed": needed, "approvedBy": []}
        if policy and policy.remember:
            view["remember"] = policy.remember
        if policy and not isinstance(policy.editable, bool):
            view["editable"] = sorted(policy.editable)
        # With no form, no schema tells the approver what else the tool will get.
        if policy and not policy.editable and (defaults := policy.defaults(pause.shown_arguments)):
            view["defaults"] = defaults
        return {**interrupt, "metadata": {**interrupt["metadata"], APPROVAL_KEY: {**view, **votes.decided}}}

    async def sealed(
        self, interrupts: Sequence[Interrupt], seals: Sequence[Seal], sealer: Sealer, scope: Scope
    ) -> list[Interrupt]:
        """For a client that answers with seals. Each then vouches for the arguments that were shown with it."""
        shown = []
        for interrupt, seal in zip(interrupts, seals, strict=True):
            votes = self.standing.ballot.on(seal.key)
            if seal.pause.kind == "approval":
                await self.source.look_up(seal.pause)  # A pause that comes from a record has met no toolset.
                interrupt = await self.interrupt(interrupt, seal, await self.can_answer(seal))
            if votes.edit is not None:
                # Most chats draw the call from their own history, and of the interrupt show only its message.
                interrupt["message"] += f" Edited by {votes.decided['editedBy']} to: {votes.edit}"
            if seal.shown != votes.shown and (opened := sealer.open(interrupt["id"], scope)):
                interrupt = renamed(interrupt, sealer.seal(replace(opened, shown=votes.shown), scope))
            shown.append(interrupt)
        return shown
