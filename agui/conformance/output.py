"""A report as text, JSON or JUnit XML."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from agui.conformance.report import CaseResult, Finding, Report, printable
from agui.conformance.rules import RULES

BASES = {"spec": "What the specification requires", "client": "What clients need", "hardening": "Hardening"}


def as_text(report: Report) -> str:
    return "\n".join(map(printable, [*_lines(report), f"{'PASS' if report.ok else 'FAIL'}: {_totals(report)}"]))


def as_unfinished(report: Report) -> str:
    """With no verdict, since the end of the stream was never seen."""
    return "\n".join(map(printable, [*_lines(report), f"STOPPED: {_totals(report)}"]))


def as_json(report: Report, target: str) -> str:
    document = {
        "version": 1,
        "target": target,
        "ok": report.ok,
        "strict": report.strict,
        "events": report.events,
        "errors": report.errors,
        "warnings": report.warnings,
        "counts": report.counts,
        "findings": [dataclasses.asdict(finding) for finding in report.findings],
        "cases": [dataclasses.asdict(case) for case in report.cases],
        "clients": [dataclasses.asdict(verdict) for verdict in report.clients],
    }
    return json.dumps(document, indent=2)


def as_junit(report: Report, target: str) -> str:
    """One test for each rule and each case. A warning is a failure only under `strict`."""
    suite = ElementTree.Element("testsuite", name=printable(f"agui check {target}"))

    def add(group: str, name: str, outcome: str | None, lines: list[str]) -> None:
        test = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        if outcome == "error" or (outcome == "warning" and report.strict):
            ElementTree.SubElement(test, "failure", message=printable(lines[0])).text = "\n".join(map(printable, lines))
        elif outcome == "warning":
            ElementTree.SubElement(test, "system-out").text = "\n".join(map(printable, lines))
        elif outcome == "skipped":
            ElementTree.SubElement(test, "skipped", message=printable(lines[0]))

    for case in report.cases:
        outcome = {"passed": None, "skipped": "skipped", "failed": case.severity}[case.status]
        add(case.basis, case.id, outcome, [_describe_case(case)])
    for rule in RULES.values():
        if report.selection.includes(rule.id):
            lines = [_describe_finding(finding) for finding in report.findings if finding.rule == rule.id]
            add("stream", rule.id, rule.severity if lines else None, lines)
    totals = {
        "tests": len(suite),
        "failures": len(suite.findall("*/failure")),
        "skipped": len(suite.findall("*/skipped")),
    }
    suite.attrib |= {name: str(total) for name, total in totals.items()} | {"errors": "0"}
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, xml_declaration=True), "ascii")


def _lines(report: Report) -> Iterator[str]:
    for basis, title in BASES.items():
        if cases := [case for case in report.cases if case.basis == basis]:
            yield title
            for case in cases:
                label = {"passed": "pass", "skipped": "skip", "failed": "FAIL" if basis == "spec" else "WARN"}[
                    case.status
                ]
                yield f"  {label}  {case.id:<22} {_describe_case(case)}"
            yield ""
    if report.cases and report.findings:
        yield "Findings in the streams (the first of each rule)"
    for finding in report.findings:
        yield ("  " if report.cases else "") + _describe_finding(finding)
    shown = Counter(finding.rule for finding in report.findings)
    for rule, more in (report.counts - shown).items():
        yield f"... and {more:,} more of {rule}"
    if report.findings:
        yield ""
    if report.clients:
        yield "Clients"
        for verdict in report.clients:
            first, *rest = verdict.reasons or [""]
            yield f"  {verdict.client:<14} {verdict.verdict:<9} {first}".rstrip()
            yield from (f"  {'':<24} {reason}" for reason in rest)
        yield ""


def _describe_finding(finding: Finding) -> str:
    where = f"{finding.case}, event {finding.position}" if finding.case else f"event {finding.position}"
    line = f"{where}: {finding.severity} [{finding.rule}] expected {finding.expected}, got {finding.actual}"
    return f"{line} (affects {', '.join(finding.clients)})" if finding.clients else line


def _describe_case(case: CaseResult) -> str:
    if case.status == "skipped":
        return case.detail
    if case.status == "passed":
        return case.requirement
    affects = f" (affects {', '.join(case.clients)})" if case.clients else ""
    return f"{case.requirement} Got {case.detail}{affects}"


def _totals(report: Report) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'' if number == 1 else 's'}"

    statuses = Counter(case.status for case in report.cases)
    cases = ", ".join(f"{statuses[status]} {status}" for status in ("passed", "failed", "skipped"))
    scope = f"{count(len(report.cases), 'case')}: {cases}" if report.cases else count(report.events, "event")
    totals = f"{count(report.errors, 'error')}, {count(report.warnings, 'warning')}"
    return f"{totals} ({scope})"
