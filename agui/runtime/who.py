"""A list of people as a setting or a flag gives it: caller ids and `role:NAME`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from agui.runtime.run import Caller


@dataclass(frozen=True, slots=True)
class Who:
    """Serves as an `approver` or `auditor` rule. Ids and roles match exactly, and neither stands in for the other."""

    ids: frozenset[str]
    roles: frozenset[str]

    @classmethod
    def parse(cls, people: str | Iterable[str]) -> Self:
        """Text is split at commas and line ends. The `ValueError`'s message follows the setting's name."""
        ids, roles = set(), set()
        for item in re.split(r"[,\n]", people) if isinstance(people, str) else people:
            if not isinstance(item, str):
                raise ValueError("must be text, or a list of texts")
            kind, colon, name = (part.strip() for part in item.partition(":"))
            if colon and kind.lower() == "role":
                if not name:
                    raise ValueError("has role: with no name after it")
                roles.add(name)
            elif item.strip():
                ids.add(item.strip())
        if not ids and not roles:
            raise ValueError("names nobody; list caller ids or role:NAME, separated by commas")
        return cls(frozenset(ids), frozenset(roles))

    def __call__(self, caller: Caller) -> bool:
        return caller.id in self.ids or not self.roles.isdisjoint(caller.roles)
