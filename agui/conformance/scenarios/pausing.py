"""Scenarios that pause. They are real agents on a scripted model, so a client can answer them in any way it likes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from pydantic import BaseModel

from agui.agent.agent import Agent
from agui.agent.approval import Approval
from agui.agent.context import Context
from agui.agent.frame import Frame
from agui.agent.limits import Limits
from agui.agent.source import AgentSource
from agui.interrupts.pause import Pause
from agui.interrupts.refusal import Refusal
from agui.models.base import ModelError, ModelRequest
from agui.models.scripted import ScriptedModel, Step, ToolCall
from agui.protocol.codes import RefusalCode
from agui.runtime.run import Run
from agui.runtime.source import Ending, Source, Start

_YES = {"approved": True}
_NO = {"approved": False}
_REFUND = ToolCall("issue_refund", {"order_id": "A1", "amount": 20})
_SECOND_REFUND = ToolCall("issue_refund", {"order_id": "B2", "amount": 30})
_LOCATE = ToolCall("get_location")


@dataclass(frozen=True, slots=True)
class Move:
    """What the client does next, when the scenario is exported."""

    kind: Literal["answer", "answer-first", "answer-again", "cancel", "message", "tool-result"]
    payload: Any = None


@dataclass(frozen=True, slots=True)
class Conversation:
    agent: Agent
    moves: Sequence[Move]
    dialect: Literal["standard", "tanstack"] = "standard"


class Seat(BaseModel):
    seat: Literal["aisle", "window"]


class Ticket(BaseModel):
    ticket: str


class Location(BaseModel):
    city: str


def issue_refund(order_id: str, amount: int) -> str:
    """Pretend to refund an order."""
    return f"Refunded {amount} on {order_id}."


async def choose_seat(ctx: Context) -> str:
    """Pretend to book a seat."""
    return f"Booked: {(await ctx.ask(Seat, 'Aisle or window?', key='seat')).seat}."


def get_location() -> Location:
    """Where the user is. The client runs this."""
    raise NotImplementedError


class _Expired(AgentSource):
    """The deadline stays inside the seal. With a past `expiresAt`, most clients would not send the answer at all."""

    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        restored = await super().restore(pause, run)
        return restored and replace(restored, expires_in=0)


class _Redeployed(AgentSource):
    async def restore(self, pause: Pause, run: Run) -> Pause | None:
        return None


class _Forgetful(AgentSource):
    """Seals other arguments than it streamed, which to the gate is a call that the client changed."""

    async def _advance(self, root: Frame) -> Ending:
        ending = await super()._advance(root)
        ending.pauses = [
            replace(pause, call=pause.call and pause.call._replace(arguments="{}")) for pause in ending.pauses
        ]
        return ending


class _Unavailable(AgentSource):
    async def prepare(self, run: Run) -> Start | list[Refusal]:
        if all(answer.cancelled for answer in run.answers):
            return await super().prepare(run)
        code = cast(RefusalCode, self.name.removeprefix("refusal-"))
        return [Refusal(code, "The answer cannot be taken just now. Send it again.")]


class _Rigged(Agent):
    kind: type[AgentSource] = AgentSource

    def _source(self) -> Source:
        return self.kind(self._definition)


def _script(calls: Sequence[ToolCall], afterwards: Step | None = None) -> Callable[[ModelRequest], Step]:
    """Makes the calls for any user message, and then repeats the last result."""

    def reply(request: ModelRequest) -> Step:
        last = request.messages[-1] if request.messages else {"role": "user"}
        if last["role"] != "tool":
            return calls
        return afterwards or f"The tool said: {last['content']}"

    return reply


def _agent(
    name: str,
    description: str,
    calls: Sequence[ToolCall] = (_REFUND,),
    *,
    kind: type[AgentSource] = AgentSource,
    approval: bool | Approval = True,
    frontend_approval: bool = False,
    afterwards: Step | None = None,
    limits: Limits | None = None,
) -> Agent:
    agent = _Rigged(
        name, ScriptedModel(_script(calls, afterwards)), description=description, limits=limits, examples=["Go"]
    )
    agent.kind = kind
    agent.tool(approval=approval)(issue_refund)
    agent.tool(choose_seat)
    agent.frontend_tool(approval=frontend_approval)(get_location)
    return agent


def _interrupts() -> list[Conversation]:
    yes = [Move("answer", _YES)]
    parent = _agent(
        "interrupt-subagent", "An approval inside a subagent.", [ToolCall("billing", {"task": "Refund A1"})]
    )
    parent.subagent(_agent("billing", "Handles refunds."))
    return [
        Conversation(_agent("interrupt-approval", "One tool approval. Approve, deny, edit or cancel it."), yes),
        Conversation(_agent("interrupt-batch", "Two approvals at once.", [_REFUND, _SECOND_REFUND]), yes),
        Conversation(
            _agent("interrupt-question", "A typed question, with a responseSchema.", [ToolCall("choose_seat")]),
            [Move("answer", {"seat": "window"})],
        ),
        Conversation(
            _agent(
                "interrupt-expiry", "An approval with an expiresAt, a minute away.", approval=Approval(expires_in=60)
            ),
            [Move("cancel")],
        ),
        Conversation(
            _agent(
                "interrupt-limit",
                "A pause that has no tool call: a limit was reached.",
                approval=False,
                limits=Limits(model_calls=1),
            ),
            yes,
        ),
        Conversation(parent, yes),
        Conversation(
            _agent("frontend-tool", "A call to get_location, for the client to run.", [_LOCATE]),
            [Move("tool-result", {"city": "Oslo"})],
        ),
    ]


def _refusals() -> list[Conversation]:
    yes, cancel = Move("answer", _YES), Move("cancel")
    return [
        Conversation(
            _agent(
                "refusal-invalid-payload",
                'A plain approval is refused: it needs "payload": {"ticket": "T-1"}.',
                approval=Approval(approve_payload=Ticket),
            ),
            [yes, Move("answer", _YES | {"payload": {"ticket": "T-1"}})],
        ),
        Conversation(
            _agent("refusal-invalid-edited-args", "Approve with editedArgs whose amount is not a number."),
            [Move("answer", _YES | {"editedArgs": {"order_id": "A1", "amount": "all"}}), yes],
        ),
        Conversation(
            _agent(
                "refusal-invalid-tool-output",
                "In TanStack's dialect: approve get_location, then give a result without a city.",
                [_LOCATE],
                frontend_approval=True,
            ),
            [yes, Move("answer", {"town": "Oslo"}), Move("answer", {"city": "Oslo"})],
            "tanstack",
        ),
        Conversation(
            _agent("refusal-incomplete-batch", "Answer only one of the two approvals.", [_REFUND, _SECOND_REFUND]),
            [Move("answer-first", _YES), yes],
        ),
        Conversation(_agent("refusal-unknown-interrupt", "No answer is recognised.", kind=_Forgetful), [yes]),
        Conversation(_agent("refusal-expired", "Any answer is too late.", kind=_Expired), [yes]),
        Conversation(
            _agent("refusal-stale", "The tool has changed by the time of any answer.", kind=_Redeployed), [yes]
        ),
        Conversation(
            _agent("refusal-conflict", "Answer, then give the same interrupt another answer, as a second tab would."),
            [yes, Move("answer-again", _NO)],
        ),
        Conversation(
            _agent(
                "refusal-not-approver",
                "Nobody may answer; only a cancel is taken.",
                approval=Approval(approver=lambda caller: False),
            ),
            [yes, cancel],
        ),
        *(
            Conversation(
                _agent(f"refusal-{code}", f"{cause}; only a cancel is taken.", kind=_Unavailable), [yes, cancel]
            )
            for code, cause in (("over-capacity", "The server is busy"), ("store-unavailable", "The store is down"))
        ),
        Conversation(
            _agent("refusal-unanswered-interrupt", "Send a new message instead of an answer."), [Move("message")]
        ),
        Conversation(
            _agent(
                "failure-after-resume",
                "The approved tool runs, and then the model fails.",
                afterwards=ModelError("The model failed."),
            ),
            [yes],
        ),
    ]


def conversations() -> list[Conversation]:
    return [*_interrupts(), *_refusals()]
