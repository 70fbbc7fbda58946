"""Runs the live cases, and works out which clients the server suits."""

from dataclasses import replace
from typing import Literal

from agui.conformance.live import approvals, pauses, requests
from agui.conformance.live.case import Case, Failed, Skipped
from agui.conformance.live.probe import Exchange, LiveOptions, Probe, first_request
from agui.conformance.live.transports import Transport
from agui.conformance.report import CaseResult, CheckError, ClientVerdict, Report, Selection, Status
from agui.conformance.rules import CLIENTS, COPILOTKIT, RULES, STANDARD_CLIENTS, TANSTACK

CASES = {case.id: case for case in (*requests.CASES, *pauses.CASES, *approvals.CASES)}

_NOT_AN_ENDPOINT = {
    401: "give credentials with --header",
    403: "give credentials with --header",
    404: "give the agent's own URL, such as /agents/NAME",
    405: "give the agent's own URL, such as /agents/NAME",
    429: "try again later",
}
_Harm = Literal["fails", "limited"]
_Harms = dict[str, tuple[_Harm, str]]
"""What one client suffers, and why, by rule or case."""


async def run_suite(transport: Transport, options: LiveOptions, report: Report) -> None:
    # Naming only cases keeps every rule, and naming only rules keeps every case.
    only, ignore = report.selection.only, report.selection.ignore
    report.selection = Selection([name for name in only if name in RULES], ignore)
    chosen = Selection([name for name in only if name in CASES], ignore)
    probe = Probe(transport, options, report.selection)
    _require_endpoint(await probe.send(first_request(options.prompt)))
    harms: dict[str, _Harms] = {client: {} for client in CLIENTS}
    _collect(probe.exchanges[0], CASES["run"], report, harms)
    seen = 1
    for case in CASES.values():
        if not chosen.includes(case.id):
            continue
        result = await _run_case(case, probe)
        report.cases.append(result)
        if result.status == "failed":
            for client in result.clients:
                harms[client][case.id] = ("fails" if client in case.breaks else "limited", result.detail)
        for exchange in probe.exchanges[seen:]:
            _collect(exchange, case, report, harms)
        seen = len(probe.exchanges)
    report.clients = [_verdict(client, harms[client], report.cases) for client in CLIENTS]


def _require_endpoint(first: Exchange) -> None:
    if first.status is None:
        raise CheckError(f"the server did not answer: {first.ending}")
    if first.status in _NOT_AN_ENDPOINT:
        raise CheckError(f"the server answered HTTP {first.status}; {_NOT_AN_ENDPOINT[first.status]}")
    if 300 <= first.status < 400:
        raise CheckError(f"the server redirects to {first.headers.get('location')!a}; check that URL instead")


async def _run_case(case: Case, probe: Probe) -> CaseResult:
    status: Status
    clients = case.breaks + case.hurts
    earlier = len(probe.exchanges)
    try:
        status, detail = "passed", await case.body(probe) or ""
    except Failed as failure:
        status, detail = "failed", str(failure)
        clients = tuple(client for client in clients if client not in failure.spares)
    except Skipped as reason:
        status, detail = "skipped", str(reason)
    if any(exchange.status == 429 for exchange in probe.exchanges[earlier:]):
        status, detail = "skipped", "the server is limiting requests (HTTP 429)"
        probe.working_dialects.clear()
    return CaseResult(case.id, case.basis, case.requirement, status, detail, clients)


def _collect(exchange: Exchange, case: Case, report: Report, harms: dict[str, _Harms]) -> None:
    """Keeps the first finding of each rule: most faults are in every stream that a server sends."""
    report.events += exchange.report.events
    readers = (TANSTACK,) if exchange.dialect == "tanstack" else STANDARD_CLIENTS
    senders = set(readers) & {*case.breaks, *case.hurts}
    for finding in exchange.report.findings:
        rule = RULES[finding.rule]
        affected = [client for client in finding.clients if client in senders]
        for client in affected:
            harm: _Harm = "fails" if client in rule.breaks and client in case.breaks else "limited"
            repeats_the_case = rule.id == "resume-jams" and case.id in harms[client]
            if harm == "fails" or not (rule.id in harms[client] or repeats_the_case):
                harms[client][rule.id] = (harm, f"expected {finding.expected}, got {finding.actual}")
        # A warning is about a client, so it counts only in a reply to what that client really sends.
        is_relevant = finding.severity == "error" or affected or not finding.clients
        if is_relevant and rule.id not in report.counts:
            report.counts[rule.id] = 1
            report.findings.append(replace(finding, case=case.id))


def _verdict(client: str, harms: _Harms, results: list[CaseResult]) -> ClientVerdict:
    for level in ("fails", "limited"):
        if reasons := tuple(f"{name}: {detail}" for name, (harm, detail) in harms.items() if harm == level):
            return ClientVerdict(client, level, reasons)
    passed = {result.id for result in results if result.status == "passed"}
    run = "tanstack-run" if client == TANSTACK else "run"
    resume = {TANSTACK: "tanstack-resume", COPILOTKIT: "copilotkit-resume"}.get(client, "deny")
    if resume in passed:
        return ClientVerdict(client, "works")
    if run in passed:
        return ClientVerdict(client, "works", ("for chat; answering an interrupt was not tested",))
    return ClientVerdict(client, "untested", (f"the case {run} did not run",))
