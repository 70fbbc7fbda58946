"""What a check found."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from agui.conformance.rules import RULES, Severity
from agui.protocol import codec

KEPT_PER_RULE = 20

Basis = Literal["spec", "client", "hardening"]
Status = Literal["passed", "failed", "skipped"]


class CheckError(Exception):
    """The check could not run, so it says nothing about conformance."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found by then."""

    def __init__(self, report: "Report") -> None:
        self.report = report


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    position: int
    """The event's number in its stream, from 1. One past the last event when something is missing at the end."""
    expected: str
    actual: str
    clients: tuple[str, ...] = ()
    """The known clients that it affects."""
    case: str | None = None
    """In a live check, the case whose stream it was in."""


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    basis: Basis
    requirement: str
    status: Status
    detail: str = ""
    """What arrived, or why the case was skipped."""
    clients: tuple[str, ...] = ()

    @property
    def severity(self) -> Severity:
        return "error" if self.basis == "spec" else "warning"


@dataclass(frozen=True, slots=True)
class ClientVerdict:
    client: str
    verdict: Literal["works", "limited", "fails", "untested"]
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Selection:
    """Which rules and cases count."""

    only: Collection[str] = ()
    ignore: Collection[str] = ()

    def includes(self, name: str) -> bool:
        return name not in self.ignore and (not self.only or name in self.only)


@dataclass
class Report:
    """Falls short of `ok` on any error; under `strict`, on any warning too."""

    strict: bool = False
    selection: Selection = Selection()
    events: int = 0
    findings: list[Finding] = field(default_factory=list)
    """The first few of each rule. `counts` has the totals."""
    counts: Counter[str] = field(default_factory=Counter)
    cases: list[CaseResult] = field(default_factory=list)
    clients: list[ClientVerdict] = field(default_factory=list)

    @property
    def errors(self) -> int:
        return self._total("error")

    @property
    def warnings(self) -> int:
        return self._total("warning")

    @property
    def ok(self) -> bool:
        return not self.errors and not (self.strict and self.warnings)

    def flag(self, rule: str, expected: str, actual: str, *, harmless: bool = False) -> None:
        """Records a finding at the current event. `harmless` says that the rule's clients put up with this one."""
        if self.selection.includes(rule):
            self.counts[rule] += 1
            # One that breaks a client is never crowded out by harmless ones.
            if self.counts[rule] <= KEPT_PER_RULE or not (harmless or self._affects_clients(rule)):
                about = RULES[rule]
                clients = () if harmless else about.breaks + about.hurts
                self.findings.append(Finding(rule, about.severity, self.events, expected, actual, clients))

    def _affects_clients(self, rule: str) -> bool:
        return not RULES[rule].breaks or any(finding.rule == rule and finding.clients for finding in self.findings)

    def _total(self, severity: Severity) -> int:
        cases = sum(case.status == "failed" and case.severity == severity for case in self.cases)
        return cases + sum(count for rule, count in self.counts.items() if RULES[rule].severity == severity)


def show(value: object, limit: int = 80) -> str:
    """A value as short JSON that is safe to print."""
    if codec.is_too_deep(value):
        return "a deeply nested value"
    text = codec.dumps_text(value[: limit + 1] if isinstance(value, str | list) else value)
    return printable(text if len(text) <= limit else text[: limit - 3] + "...")


def printable(text: str) -> str:
    """Escapes what a terminal would act on, and what XML cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
