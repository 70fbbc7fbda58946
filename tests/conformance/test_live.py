"""The live check: every case fails on a server with its flaw, and none on a sound one or on ours."""

import pytest

from agui import Agent, Context
from agui.conformance import CheckError, assert_conformant, check_server
from agui.conformance.live.suite import CASES
from agui.models import ScriptedModel, ToolCall
from agui_server import Server
from tests.conformance.flawed_server import FlawedServer

PROMPTS = {"path": "/", "pause_prompt": "pay", "batch_prompt": "pay twice"}
SETTINGS = {"secret": "k" * 32, "store": "memory://"}
FLAWS = {
    "accepts-malformed": {"malformed-json", "malformed-field", "missing-thread"},
    "bare-headers": {"content-type", "proxy-headers"},
    "content-length": {"streaming"},
    "hates-run-id": {"tanstack-run"},
    "custom-interrupt": {"pause"},
    "skips-approvals": {"partial-batch", "unknown-id", "message-while-pending"},
    "one-turn-only": {"next-message"},
    "no-cancel": {"cancel", "cancel-and-message"},
    "jams": {"bad-answer"},
    "keeps-stand-ins": {"stand-in-result"},
    "trusts-stand-ins": {"copilotkit-resume", "tanstack-resume"},
    "needs-parent": {"deny", "cancel", "approve", "cancel-and-message", "copilotkit-resume"},
    "stops-at-denial": {"cancel-and-message"},
    "first-of-batch": {"mixed-batch"},
    "stateless": {"replay", "changed-answer", "changed-arguments", "other-thread"},
}
RIGID = {"optional-fields", "unknown-fields", "unknown-role", "newer-version", "null-fields"}


def with_status(report, status):
    return {case.id for case in report.cases if case.status == status}


def verdicts(report):
    return [verdict.verdict for verdict in report.clients]


async def test_a_sound_server_passes_every_case():
    report = await check_server(FlawedServer(), approve=True, strict=True, ignore=["streaming"], **PROMPTS)
    assert report.ok
    assert with_status(report, "passed") == set(CASES) - {"streaming"}
    assert verdicts(report) == ["works"] * 4


@pytest.mark.parametrize("flaw", FLAWS)
async def test_a_flaw_fails_its_cases_and_no_others(flaw):
    report = await check_server(FlawedServer(flaw), approve=True, ignore={"streaming"} - FLAWS[flaw], **PROMPTS)
    assert with_status(report, "failed") == FLAWS[flaw]
    assert report.ok == all(CASES[case].basis != "spec" for case in FLAWS[flaw])


async def test_a_server_that_takes_only_what_it_knows():
    assert with_status(await check_server(FlawedServer("rigid"), path="/", ignore=["streaming"]), "failed") == RIGID


async def test_a_rate_limit_is_neither_a_failure_nor_a_refusal():
    server = FlawedServer("rate-limited")
    report = await check_server(server, ignore=["streaming"], **PROMPTS)
    assert report.ok
    assert "HTTP 429" in next(case.detail for case in report.cases if case.id == "pause")
    with pytest.raises(CheckError, match="HTTP 429"):
        await check_server(server, path="/")


def test_every_case_is_seen_to_fail():
    assert RIGID.union({"run"}, *FLAWS.values()) == set(CASES)


@pytest.mark.parametrize(("flaw", "detail"), [("crashes", "RuntimeError"), ("hangs", "no end within 1 s")])
async def test_a_response_that_does_not_end_fails(flaw, detail):
    [case] = (await check_server(FlawedServer(flaw), path="/", only=["run"], timeout=1)).cases
    assert case.status == "failed" and detail in case.detail


@pytest.mark.parametrize(("flaw", "status"), [("slow", "passed"), ("buffers", "failed")])
async def test_streaming_is_told_from_buffering(flaw, status):
    assert with_status(await check_server(FlawedServer(flaw), path="/", only=["streaming"]), status) == {"streaming"}


@pytest.mark.parametrize(
    ("flaw", "expected"),
    [
        ("unbound", ["works", "works", "works", "fails"]),
        ("keeps-stand-ins", ["works", "limited", "works", "works"]),
        ("needs-parent", ["fails", "fails", "fails", "works"]),
        ("custom-interrupt", ["fails", "works", "fails", "fails"]),
    ],
)
async def test_the_table_says_which_clients_suffer_and_why(flaw, expected):
    report = await check_server(FlawedServer(flaw), ignore=["streaming"], **PROMPTS)
    assert verdicts(report) == expected
    assert all(verdict.reasons for verdict in report.clients if verdict.verdict != "works")


async def test_no_tool_runs_without_the_flag_and_each_skip_says_why():
    server = FlawedServer("stateless", "skips-approvals")
    report = await check_server(server, **PROMPTS)
    assert server.payments == []
    assert "--approve" in next(case.detail for case in report.cases if case.id == "replay")
    report = await check_server(server, path="/")
    assert "--pause-prompt" in next(case.detail for case in report.cases if case.id == "deny")
    assert all("not tested" in verdict.reasons[0] for verdict in report.clients if verdict.verdict == "works")


async def test_a_server_that_refuses_every_resume_gets_no_credit_for_refusing_bad_ones():
    report = await check_server(FlawedServer("needs-parent", "hates-run-id"), approve=True, **PROMPTS)
    assert {"unknown-id", "replay", "changed-arguments", "other-thread"} <= with_status(report, "skipped")


def desk(paid):
    def reply(request):
        last = request.messages[-1]
        count = {"pay": 1, "pay twice": 2}.get(last["content"], 0)
        return [ToolCall("pay", {"to": "Ada"})] * count or (ToolCall("choose") if last["content"] == "ask" else "Done.")

    agent = Agent("desk", ScriptedModel(reply))

    @agent.tool(approval=True)
    def pay(to: str) -> str:
        paid.append(to)
        return f"Payment {len(paid)} to {to}."

    @agent.tool
    async def choose(ctx: Context) -> int:
        return await ctx.ask(int, "How many?")

    return agent


def test_our_server_passes_everything_and_runs_each_approval_once():
    paid = []
    options = {"pause_prompt": "pay", "batch_prompt": "pay twice", "approve": True}
    report = assert_conformant(Server(desk(paid), **SETTINGS), strict=True, ignore=["streaming"], **options)
    assert with_status(report, "passed") == set(CASES) - {"streaming"}
    assert verdicts(report) == ["works"] * 4
    assert paid == ["Ada"] * 4  # approve, mixed-batch, replay, and the approval that shows that one is taken


async def test_the_assertion_works_in_an_async_test_and_on_a_question():
    report = assert_conformant(Server(desk([]), **SETTINGS), pause_prompt="ask")
    assert "--deny-payload" in next(case.detail for case in report.cases if case.id == "deny")
    assert "deny" in with_status(
        assert_conformant(Server(desk([]), **SETTINGS), pause_prompt="ask", deny_payload=0), "passed"
    )
    with pytest.raises(AssertionError, match="FAIL  cancel"):
        assert_conformant(FlawedServer("no-cancel"), **PROMPTS)


async def test_an_app_with_several_agents_needs_a_path():
    server = Server(desk([]), Agent("other", ScriptedModel("Hi")), **SETTINGS)
    with pytest.raises(CheckError, match="path="):
        await check_server(server)
