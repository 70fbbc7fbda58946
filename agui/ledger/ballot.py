"""The votes on a batch that no single answer decides. They change no call's state: it waits until the last one.

The last vote is written with the claim, and every write expects the ballot that it read. So two votes cannot both be
the last, and none counts for arguments that were edited meanwhile.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from agui.interrupts.votes import Vote, Votes
from agui.ledger import records
from agui.stores.base import Entry


def ballot_key(batch: str) -> str:
    return f"votes:{batch}"


@dataclass(frozen=True, slots=True)
class Ballot:
    votes: Mapping[str, Votes] = field(default_factory=dict)
    """By the key of each pause's call."""
    until: float = 0
    """When it may be forgotten, in seconds since the epoch."""

    def on(self, key: str) -> Votes:
        return self.votes.get(key, Votes())

    @classmethod
    def decode(cls, raw: bytes | None) -> Self:
        record = records.decode(raw) or {"votes": {}, "until": 0}
        known = set(Vote.__slots__)
        votes = {
            key: Votes(Vote(**{name: vote[name] for name in known & vote.keys()}) for vote in cast)
            for key, cast in record["votes"].items()
        }
        return cls(votes, record["until"])

    def entry(self, now: float) -> Entry:
        votes = {key: [asdict(vote) for vote in cast] for key, cast in self.votes.items()}
        return records.encode(max(self.until - now, 60), votes=votes, until=self.until)

    def without_content(self, thread: str) -> Self:
        """For a thread that is done with the batch. In a fork, denials hold, and what is lost must be given again."""
        return replace(self, votes={key: _without_content(cast, thread) for key, cast in self.votes.items()})


def _without_content(votes: Votes, thread: str) -> Votes:
    own = [vote for vote in votes if vote.thread == thread]
    if all(vote.edit is None and vote.payload in (None, {"approved": vote.approved}) for vote in own):
        return votes
    stops = [vote for vote in votes if vote.cancelled or vote.approved is False]
    return Votes(replace(vote, payload=None if vote.cancelled else {"approved": False}) for vote in stops)
