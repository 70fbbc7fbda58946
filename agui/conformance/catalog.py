"""Lists the rules and the live cases, for `agui check --list-rules`."""

import dataclasses
import json
from itertools import groupby

from agui.conformance.live.suite import CASES
from agui.conformance.output import BASES
from agui.conformance.rules import RULES


def as_text() -> str:
    lines = []
    for group, rules in groupby(RULES.values(), lambda rule: rule.group):
        lines += [group, *(f"  {rule.id:<24} {rule.severity:<8} {rule.summary}" for rule in rules), ""]
    for basis, title in BASES.items():
        cases = (case for case in CASES.values() if case.basis == basis)
        lines += [f"Live cases: {title.lower()}", *(f"  {case.id:<24} {case.requirement}" for case in cases), ""]
    return "\n".join(lines[:-1])


def as_json() -> str:
    cases = [
        {name: getattr(case, name) for name in ("id", "basis", "requirement", "breaks", "hurts")}
        for case in CASES.values()
    ]
    return json.dumps({"rules": [dataclasses.asdict(rule) for rule in RULES.values()], "cases": cases}, indent=2)
