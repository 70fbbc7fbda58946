"""Votes: what each person has said to one pause. Most pauses get one, which decides them."""

from dataclasses import dataclass, replace
from typing import Any

from typing_extensions import TypedDict

from agui.interrupts.hashing import digest

DECISION_KEY = "agui:decision"
"""In a result's metadata: who decided the call, if anyone but the requester had a say."""
APPROVAL_KEY = "agui:approval"
"""In an approval's metadata: who is waited for."""
ABSTAIN_KEY = "agui:abstain"
"""In a resume entry's metadata: this interrupt is left to someone else."""

_MAX_VOID = 20


class Decided(TypedDict, total=False):
    approvedBy: list[str]
    editedBy: str
    deniedBy: str
    cancelledBy: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Vote:
    """Its fields are a stored format: add to them, but never change one."""

    by: str
    at: int
    """Microseconds since the epoch."""
    thread: str
    """Where it was given. A fork shares its pause with the original."""
    cancelled: bool = False
    approved: bool | None = None
    """None unless it approves or denies a call."""
    payload: Any = None
    edit: str | None = None
    """The arguments that it puts in place of those shown."""
    failed: bool = False
    remember: bool = False
    void: bool = False
    """An edit came after it."""

    def says_the_same(self, other: "Vote") -> bool:
        kinds = [(vote.cancelled, vote.approved, vote.failed) for vote in (self, other)]
        return kinds[0] == kinds[1] and (self.approved is not None or self.payload == other.payload)


class Votes(tuple[Vote, ...]):
    """Those on one pause, in order."""

    __slots__ = ()

    @property
    def edit(self) -> str | None:
        return next((vote.edit for vote in reversed(self) if vote.edit is not None), None)

    @property
    def shown(self) -> str:
        """Names the arguments that a vote must have been shown. Empty for the call's own."""
        return "" if self.edit is None else digest(self.edit, size=9)

    @property
    def approvers(self) -> list[str]:
        return [vote.by for vote in self if vote.approved and not vote.void]

    @property
    def ended(self) -> bool:
        """By a denial, a cancel, or the answer to a pause that is no approval."""
        return bool(self) and not self[-1].approved

    def missing(self, needed: int) -> int:
        return 0 if self.ended else max(needed - len(self.approvers), 0)

    def after(self, vote: Vote) -> "Votes | None":
        """None if it comes too late. Until a call's batch is claimed, anyone who may answer can still stop it."""
        if self.ended and self[-1].says_the_same(vote):
            return self
        if self.ended and not vote.cancelled:
            return None
        if vote.edit is not None:
            return Votes([*(replace(earlier, void=True) for earlier in self[-_MAX_VOID:]), vote])
        return self if vote.approved and vote.by in self.approvers else Votes([*self, vote])

    @property
    def decided(self) -> Decided:
        decided: Decided = {"approvedBy": self.approvers} if self.approvers else {}
        for vote in self:
            if vote.edit is not None:
                decided["editedBy"] = vote.by
            elif vote.cancelled:
                decided["cancelledBy"] = vote.by
            elif vote.approved is False:
                decided["deniedBy"] = vote.by
        return decided
