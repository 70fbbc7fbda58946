"""`approvals=`: this server's rules for an upstream's tools. The gate enforces them on the upstream's pauses."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from agui.agent.approval import Approval, ApprovalMap, approval_of
from agui.agent.functions import signature_of
from agui.agent.policy import ApprovalPolicy
from agui.dialects.interrupt import parsed_arguments
from agui.interrupts.pause import Call, Pause, Prompt
from agui.interrupts.refusal import RunFailure
from agui.interrupts.schemas import shape_digest
from agui.protocol import codec
from agui.protocol.wire import Schema
from agui.runtime.run import Caller, Run

logger = logging.getLogger("agui.proxy")

Approvals = Mapping[str, bool | Approval]


class Ungated(RunFailure):
    def __init__(self, agent: str, tool: str, problem: str) -> None:
        message = f"The tool {tool[:100]!r} needs approval, but {problem}."
        logger.error("%s: %s Make the upstream pause for it.", agent, message)
        super().__init__(message, code="ungated-tool")


class Policies:
    def __init__(self, agent: str, approvals: Approvals | None) -> None:
        if approvals is not None and not isinstance(approvals, Mapping):
            raise TypeError("approvals map patterns such as 'delete_*' to True, False or an Approval")
        self._agent = agent
        self._map = ApprovalMap(approvals or {})
        settings = {pattern: approval_of(setting) for pattern, setting in (approvals or {}).items()}
        self.configured = [_checked(pattern, approval) for pattern, approval in settings.items() if approval]
        self.find = lru_cache(maxsize=1024)(self._find)

    def _find(self, tool: str) -> ApprovalPolicy | None:
        approval = self._map.find(tool)
        return ApprovalPolicy(approval, tool=tool, owner=self._agent) if approval else None

    def of_pause(self, pause: Pause) -> ApprovalPolicy | None:
        policy = self.find(pause.call.name) if pause.call and pause.kind == "approval" else None
        return policy and policy.bound(self._agent, pause.version)

    async def asks(self, call: Call, caller: Caller) -> bool:
        """Whether the call needs a person. If `when` cannot tell, it does."""
        policy = self.find(call.name)
        if policy is None or "when" not in policy.rules:
            return policy is not None
        try:
            return bool(await policy.rules["when"](codec.loads_exact(call.arguments.strip() or "{}"), caller=caller))
        except Exception:
            logger.exception("the when rule of the tool %r raised", call.name[:100])
            return True

    def lifetime(self, tools: Iterable[str], limit: float | None) -> float | None:
        """Of a batch, which is answered as one."""
        lifetimes = [policy.expires_in for tool in tools if (policy := self.find(tool))]
        return min((seconds for seconds in (*lifetimes, limit) if seconds is not None), default=None)

    async def applied(self, pause: Pause, held: Sequence[Call], run: Run) -> Pause:
        """The upstream's pause under the rule for its call. A question may stand before any held one too."""
        guards = self._guards(pause, held)
        calls = [pause.call, *guards] if pause.call and self.find(pause.call.name) else guards
        if not calls:
            return pause
        # The first release knows no rules. Told that no decision is allowed, it refuses every answer.
        private = pause.private | {"allowed": [], "guarded": {"allowed": pause.private.get("allowed")}}
        policy, prompt = self.of_pause(pause), pause.prompt
        if policy is None:
            if counted := next((call for call in calls if (one := self.find(call.name)) and one.counts), None):
                raise Ungated(self._agent, counted.name, "its pause is a question, for which votes cannot be counted")
            return replace(pause, prompt=_naming(prompt, calls), private=private | {"guards": list(map(list, guards))})
        if (approval := self._map.find(policy.tool)) and approval.message is not None:
            prompt = replace(prompt, message=await policy.describe(pause.shown_arguments, run.caller))
        version = shape_digest((await tool_schemas(run)).get(policy.tool, prompt.input_schema))  # It binds a grant.
        prompt = prompt if policy.editable else replace(prompt, input_schema=None)
        return replace(pause, prompt=prompt, private=private, version=version)

    def is_stale(self, pause: Pause, held: Sequence[Call]) -> bool:
        """Whether a question stands before a call whose rule is newer than its seal, which then cannot apply it."""
        guarded = {call.id for call in guarded_by(pause)}
        return any(call.id not in guarded for call in self._guards(pause, held))

    def _guards(self, pause: Pause, held: Sequence[Call]) -> list[Call]:
        """Whichever call a question names, its answer may let all that wait with it run."""
        return [call for call in held if self.find(call.name)] if pause.kind == "generic" else []

    async def permits_question(self, pause: Pause, requester: Caller, answerer: Caller) -> bool:
        ruled = [(call, policy) for call in guarded_by(pause) if (policy := self.find(call.name))]
        if not ruled:
            return answerer.id == requester.id
        return all([not one.counts and await one.permits(call.arguments, requester, answerer) for call, one in ruled])


async def tool_schemas(run: Run) -> dict[str, Schema]:
    """For a source in this process to fill in, since an interrupt need not tell what arguments its tool takes."""

    async def none_yet() -> dict[str, Schema]:
        return {}

    return await run.resources.once(tool_schemas, none_yet)


def guarded_by(pause: Pause) -> list[Call]:
    guards = [Call(*call) for call in (pause.private or {}).get("guards", ())]
    return [pause.call, *guards] if pause.call else guards


def stands_before_a_rule(pause: Pause) -> bool:
    """Whether it is a question whose answer may let a call run that has a rule."""
    return "guards" in (pause.private or {})


def _naming(prompt: Prompt, calls: Sequence[Call]) -> Prompt:
    """A question need not say what it lets run, but its approver must see that, and the trail must name it."""
    listed = "; ".join(f"{call.name} {call.arguments or '{}'}" for call in calls)
    message = f"{prompt.message or ''} Your answer may run: {listed}".strip()
    named = {"toolName": calls[0].name, "input": parsed_arguments(calls[0].arguments)}
    return replace(prompt, message=message, metadata={**(prompt.metadata or {}), **named})


def _checked(pattern: str, approval: Approval) -> ApprovalPolicy:
    if approval.approve_payload is not None or approval.deny_payload is not None:
        raise ValueError(f"the approval of {pattern!r} has a payload, which a proxied tool cannot be given")
    for name in ("when", "message"):
        if callable(rule := getattr(approval, name)) and "ctx" in signature_of(rule).parameters:
            raise TypeError(f"{name} of {pattern!r} takes ctx, which a proxied agent does not have; take caller")
    return ApprovalPolicy(approval, tool=pattern)
