"""An agent as the runtime's source: thaw the frames that a run answers, check them, advance the root, and freeze it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from agui._replace import replace
from agui.agent import checking, pauses
from agui.agent.advance import advance
from agui.agent.definition import Definition
from agui.agent.equipment import deps_of, kit_in_run, kit_outside_run, known_kit, unavailable
from agui.agent.frame import Frame, Frozen, private_of
from agui.agent.hooks import call_developer
from agui.agent.limits import Budget, Limits
from agui.agent.questions import QUESTION_PREFIX
from agui.agent.tools import Tool
from agui.agent.tree import AnsweredQuestion, Tree
from agui.dialects.standard import real_name
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.pause import Pause
from agui.interrupts.refusal import Refusal, RunFailure
from agui.ledger.rules import Gating
from agui.protocol.wire import JsonObject
from agui.runtime.policy import Policy
from agui.runtime.resources import Resources
from agui.runtime.run import ANONYMOUS, Caller, Run
from agui.runtime.source import Ending, Source, Start, refusals_of

QUESTIONS_KEY = "agui:questions"


class AgentSource(Source):
    def __init__(self, agent: Definition, requester: Caller = ANONYMOUS, resources: Resources | None = None) -> None:
        self.name, self.description, self.examples = agent.name, agent.description, agent.examples
        self._agent, self._requester, self._resources = agent, requester, resources

    def capabilities(self) -> JsonObject:
        return self._capabilities([tool for tool in self._agent.tools.values() if tool.enabled is True])

    async def capabilities_for(self, caller: Caller) -> JsonObject:
        return self._capabilities((await kit_outside_run(self._agent, self._agent, caller, Resources())).tools.values())

    def _capabilities(self, tools: Iterable[Tool]) -> JsonObject:
        agent = self._agent
        items = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools]
        subagents = [
            {"name": child.name, "description": agent.tools[name].description}
            for name, child in agent.subagents.items()
        ]
        return {
            "tools": {"supported": True, "items": items, "parallelCalls": True, "clientProvided": True},
            "state": {"snapshots": True, "deltas": True},
            "reasoning": {"supported": True, "streaming": True, "encrypted": True},
            "multimodal": agent.model.multimodal(),
            "output": {"structuredOutput": agent.output is not None},
            "humanInTheLoop": dict.fromkeys(("supported", "approvals", "interrupts", "approveWithEdits"), True),
            **({"multiAgent": {"supported": True, "delegation": True, "subagents": subagents}} if subagents else {}),
        }

    async def gating(self, run: Run) -> Callable[[str], Gating]:
        of_declared, family, history = await super().gating(run), self._agent.family(), run.admission.resume.history
        tables: list[Mapping[str, Tool]] = [member.tools for member in family]
        whole = True
        if any(member.toolsets for member in family) and not all(map(history.has_real_result, history.by_id)):
            kits = [await kit_in_run(self._agent, member, run) for member in family]
            tables += [kit.tools for kit in kits]
            whole = all(kit.whole for kit in kits)

        def gating(name: str) -> Gating:
            if name != real_name(name):
                return "always"
            tool = next((table[name] for table in tables if name in table), None)
            if tool is None:
                return "sometimes" if not whole and of_declared(name) == "unset" else of_declared(name)
            if tool.frontend and run.wire.runs_on_sight(name):
                return "client"
            return "unset" if tool.approval is None else "sometimes" if tool.approval.when else "always"

        return gating

    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        return await pauses.restore(self._agent, pause, run)

    def within(self, requester: Caller, resources: Resources) -> Source:
        return type(self)(self._agent, requester, resources)

    async def look_up(self, pause: Pause) -> None:
        if self._resources and (agent := pauses.needs_kit(self._agent, pause)):
            await kit_outside_run(self._agent, agent, self._requester, self._resources)

    def outage(self, pause: Pause) -> Refusal | None:
        agent = pauses.needs_kit(self._agent, pause)
        if agent is None or pause.call is None:
            return None
        kit = known_kit(agent, self._requester, self._resources)
        return None if kit.whole or pauses.is_for(agent, kit.tools.get(pause.call.name), pause) else unavailable()

    def policy(self, pause: Pause) -> Policy | None:
        agent = pauses.agent_of(self._agent, pause)
        if agent is None or pause.call is None:
            return None
        name = real_name(pause.call.name)
        tool = agent.tools.get(name) or known_kit(agent, self._requester, self._resources).tools.get(name)
        return tool.policy.bound(agent.name, tool.version) if tool and tool.policy else None

    def policies(self, tool: str | None = None) -> Iterator[Policy]:
        for member in self._agent.family():
            yield from (own.policy for name, own in member.tools.items() if own.policy and tool in (None, name))
            for mount in () if tool in member.tools else member.toolsets:
                yield from mount.toolset._policies(tool)

    async def might_permit(self, answerer: Caller, tool: str | None = None) -> bool:
        mounts = [mount for member in self._agent.family() if tool not in member.tools for mount in member.toolsets]
        is_unknown = not all(mount.toolset._knows_its_policies for mount in mounts)
        return is_unknown or await super().might_permit(answerer, tool)

    async def prepare(self, run: Run) -> Start | list[Refusal]:
        refusable = not all(answer.cancelled for answer in run.answers)
        try:
            deps = await deps_of(self._agent, run.caller, run.resources)
            root = Frame.thaw(Tree(run, self._agent.state, deps), self._agent)
        except RunFailure as error:
            return [error.as_refusal()] if refusable else partial(_fail, error)
        if not run.answers:
            return partial(self._advance, root)
        if await _lacks_tools(root) and refusable:
            return [unavailable()]
        frames = {answer.key: frame for frame in root.walk() for answer in frame.answers}
        if refusals := await refusals_of(run.answers, lambda answer: checking.check(frames[answer.key], answer)):
            return refusals
        try:
            await checking.recheck(root)
        except RunFailure as error:
            if refusable:
                return [error.as_refusal()]
            for frame in root.walk():  # A cancel is never refused, but nothing may go on unjudged.
                frame.denials = dict.fromkeys((answer.key for answer in frame.answers), str(error))
                frame.halted = str(error) if frame.path else None
        return partial(self._advance, root)

    async def close(self) -> None:
        for member in self._agent.family():
            await member.model.close()
            await asyncio.gather(*(mount.toolset._closed() for mount in member.toolsets))

    async def _advance(self, root: Frame) -> Ending:
        tree, run = root.tree, root.tree.run
        await _pick_up(root, run.carry or Frozen())
        ending = await advance(root)
        if ending.cancelled:
            return ending
        carry = root.freeze(ending)
        if tree.budget.used:
            carry["used"] = tree.budget.used
        if tree.questions:
            carry["questions"] = tree.questions
        if tree.suspensions:
            await run.emit(tree.suspensions)
        metadata = {QUESTIONS_KEY: tree.questions} if tree.questions else None
        return replace(ending, carry=carry or None, inner=_inner_calls(ending.pauses), metadata=metadata)


async def _fail(error: RunFailure) -> Ending:
    raise error


async def _lacks_tools(root: Frame) -> bool:
    """Equip every thawed frame, and tell whether an outage hides a tool that an answer is for."""
    lacks = False
    for frame in root.walk():
        if (await frame.equip()).whole:
            continue
        lacks = lacks or any(frame.tool(call) is None for call in frame.held)
        for answer in frame.answers:
            call, is_ours = answer.pause.call, answer.pause.kind != "client-tool"
            if call and is_ours and not pauses.is_for(frame.agent, frame.tool(call), answer.pause):
                frame.denials[call.id] = "its tool cannot be reached."
                lacks = lacks or not answer.cancelled
    return lacks


async def _pick_up(root: Frame, carry: Frozen) -> None:
    """Bring back what the whole tree shares: its questions, its budget, and changes to the state that were lost."""
    tree, run, limits = root.tree, root.tree.run, root.agent.limits
    tree.questions, used = list(carry.get("questions", ())), carry.get("used")
    for answer in run.answers:
        if answer.pause.kind == "limit":
            tree.declined = tree.declined or answer.cancelled or not answer.payload["approved"]
            used = None
        elif contract := answer.pause.prompt.contract:
            asked = AnsweredQuestion(name=contract["name"], version=contract["version"], request=contract["request"])
            tree.questions.append(
                {**asked, "cancelled": True} if answer.cancelled else {**asked, "answer": answer.payload}
            )
    if tree.new_turn:
        root.asked, used = [], None
    elif not root.asked and root.agent.questions:
        root.asked = _asked_in_history(root)
    if limits is not None:
        given = limits if isinstance(limits, Limits) else await call_developer(limits, root.context())
        tree.budget = Budget(given, used)
    if results := run.admission.results:
        # Only for the latest calls: the client's state has moved on since older ones.
        latest = next((message for message in reversed(root.messages) if message["role"] == "assistant"), None)
        for call in latest.get("toolCalls", ()) if latest else ():
            if call["id"] in results and (changes := results[call["id"]].data.get("state")):
                tree.state.apply(changes)
    await tree.state.send()


def _asked_in_history(root: Frame) -> list[str]:
    """A turn that a frontend tool split in two has no seal to count its questions."""
    start = max((i for i, message in enumerate(root.messages) if message["role"] == "user"), default=0)
    calls = HistoryCalls(root.messages[start:]).by_id.values()
    return [call.name for call in calls if call.name.startswith(QUESTION_PREFIX)]


def _inner_calls(raised: Sequence[Pause]) -> dict[str, bool]:
    inner: dict[str, bool] = {}
    for pause in raised:
        for call_id, frozen in private_of(pause).get("frames", {}).items():
            inner |= {held[0]: False for held in frozen["held"]}
            if pause.root and call_id != pause.root.id:
                inner[call_id] = True
    return inner
