"""A frame: one agent at work. The root is the frame with an empty path, and each subagent adds a step to it.

A frame that pauses is frozen into its seals, and thawed from them when they are answered. The types here are that
stored format: add keys, but never change one.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypedDict

from agui.agent.approval import Decision
from agui.agent.context import Context
from agui.agent.definition import Definition
from agui.agent.equipment import Kit, kit_of, with_declared
from agui.agent.history import without_subagents
from agui.agent.hooks import Before
from agui.agent.replay import Memory, Replay
from agui.agent.tools import Tool
from agui.agent.tree import AnsweredQuestion, Tree
from agui.dialects.standard import real_name
from agui.interrupts.calls import SUBAGENT_PREFIX
from agui.interrupts.pause import Call, Pause
from agui.interrupts.resume import Answer
from agui.ledger.outcomes import Settled, result_event
from agui.protocol.wire import Event, Message
from agui.runtime.source import Ending


class Frozen(TypedDict, total=False):
    asked: list[str]
    demanded: dict[str, str]
    # Only a subagent's. The client's history has the root's messages, and the seal itself vouches for its held calls.
    id: str
    messages: list[Message]
    held: list[list[str]]
    # Only the root's, for the whole tree.
    used: dict[str, int]
    questions: list[AnsweredQuestion]


class Private(TypedDict, total=False):
    """An agent's `Pause.private`."""

    via: list[list[str]]
    """The path of its frame: a call id and a tool name for each subagent."""
    frames: dict[str, Frozen]
    """Subagents by call id, each on the first of its pauses."""
    message: str
    """An approval's text, if it cannot be derived from the arguments."""
    signature: str
    """The provider's signature of the call, which assistant-ui does not keep."""
    ask: list[str]
    """The key and digest of the open question."""
    memory: Memory


def private_of(pause: Pause) -> Private:
    private: Private = pause.private or Private()
    return private


@dataclass(kw_only=True, eq=False)
class Frame:
    tree: Tree
    agent: Definition
    messages: list[Message]
    """This agent's transcript. It may hold feedback that the client never sees."""
    path: Sequence[Call] = ()
    """The calls that led here. Only the first has its arguments, since only it is sealed again."""
    subagent_run_id: str | None = None
    parent_run_id: str | None = None
    """Of the subagent above it, if there is one."""
    asked: list[str] = field(default_factory=list)
    """The question tools that the model has used in this turn."""
    demanded: dict[str, str] = field(default_factory=dict)
    """Calls for which a hook demanded approval, with its message."""
    text: str = ""
    """The final answer."""

    # What waited in it, once it is thawed.
    paused: list["Answer | Frame"] = field(default_factory=list)
    held: Sequence[Call] = ()
    pending: Sequence[Call] = ()

    # What today's hooks say of that. See `checking.recheck`.
    halted: str | None = None
    """Why an agent above it does not let it go on."""
    before: Before = field(default_factory=Before)
    denials: dict[str, str] = field(default_factory=dict)

    kit: Kit | None = None

    async def equip(self) -> Kit:
        """Look its tools up, unless that is done."""
        agent, run = self.agent, self.tree.run
        if self.kit is None:
            kit = (
                Kit(agent.tools)
                if agent.has_fixed_tools
                else await kit_of(agent, run.caller, run.resources, self.context())
            )
            self.kit = kit if self.path else with_declared(kit, agent, run)
        return self.kit

    @property
    def tools(self) -> Mapping[str, Tool]:
        assert self.kit is not None
        return self.kit.tools

    @classmethod
    def thaw(cls, tree: Tree, agent: Definition) -> Self:
        """The root of a run, with every subagent that its answers are for."""
        run = tree.run
        root = cls(tree=tree, agent=agent, messages=without_subagents(run.messages), held=run.held)
        root._take_back(run.carry or Frozen())
        root.pending = () if tree.new_turn else run.admission.resume.pending
        frozen = {key: item for one in run.answers for key, item in private_of(one.pause).get("frames", {}).items()}
        frames: dict[str, Frame] = {}
        for answer in run.answers:
            frame: Frame = root
            for call_id, name in private_of(answer.pause).get("via", ()):
                if call_id not in frames:
                    call = answer.pause.root if frame is root and answer.pause.root else Call(call_id, name, "")
                    frames[call_id] = frame._thaw_child(call, frozen[call_id])
                    frame.paused.append(frames[call_id])
                frame = frames[call_id]
            frame.paused.append(answer)
        return root

    def freeze(self, ending: Ending) -> Frozen:
        """What a pause must bring back, beside the transcript and the calls that wait."""
        frozen: Frozen = {"asked": self.asked} if self.asked else {}
        if demanded := {call.id: self.demanded[call.id] for call in ending.held if call.id in self.demanded}:
            frozen["demanded"] = demanded
        return frozen

    def lift(self, ending: Ending) -> list[Pause]:
        """A subagent's pauses as its parent raises them. The first carries the whole frame."""
        call = self.path[-1]
        lifted: list[Pause] = []
        whole: Frozen = {"messages": self.messages, "held": [list(held) for held in ending.held]}
        whole["id"] = self.subagent_run_id or ""
        for pause in ending.pauses:
            private = private_of(pause).copy()
            private["via"] = [[call.id, call.name], *private.get("via", ())]
            if not lifted:
                private["frames"] = {**private.get("frames", {}), call.id: whole | self.freeze(ending)}
            owner = pause.subagent_run_id or self.subagent_run_id
            lifted.append(replace(pause, root=call, subagent_run_id=owner, private=private))
        return lifted

    def child(self, call: Call, task: str) -> "Frame":
        messages: list[Message] = [{"id": "task", "role": "user", "content": task}]
        return self._child(call, messages, self.new_id("run"))

    def _thaw_child(self, call: Call, frozen: Frozen) -> "Frame":
        child = self._child(call, list(frozen["messages"]), frozen["id"])
        child.held = [Call(*held) for held in frozen["held"]]
        child._take_back(frozen)
        return child

    def _child(self, call: Call, messages: list[Message], run_id: str) -> "Frame":
        agent = self.agent.subagents.get(call.name)
        return Frame(
            tree=self.tree,
            # If it is gone its pauses are stale, and only cancels come this far. They are settled like any others.
            agent=agent or replace(self.agent, name=call.name, description="", tools={}, toolsets=[], subagents={}),
            halted=None if agent else "this subagent is no longer available.",
            messages=messages,
            path=[*self.path, call],
            subagent_run_id=run_id,
            parent_run_id=self.subagent_run_id,
        )

    def _take_back(self, frozen: Frozen) -> None:
        self.asked, self.demanded = list(frozen.get("asked", ())), dict(frozen.get("demanded", ()))

    @property
    def answers(self) -> list[Answer]:
        return [item for item in self.paused if isinstance(item, Answer)]

    def walk(self) -> Iterator["Frame"]:
        """This frame and the thawed ones below it, each before its own."""
        yield self
        for item in self.paused:
            if isinstance(item, Frame):
                yield from item.walk()

    def tool(self, call: Call) -> Tool | None:
        return self.tools.get(real_name(call.name))

    def objection(self, call: Call) -> str | None:
        """Why a call that waited may not go on, by the hooks of this agent and all above it."""
        hidden = "this tool is no longer available." if real_name(call.name) in self.before.hide else None
        reasons = (self.halted, self.before.block, hidden, self.denials.get(call.id))
        return next((why for why in reasons if why is not None), None)

    @property
    def tag(self) -> Mapping[str, str]:
        return {"subagentRunId": self.subagent_run_id} if self.subagent_run_id else {}

    def context(
        self, call_id: str | None = None, replay: Replay | None = None, approval: Decision | None = None
    ) -> Context:
        return Context(self.tree, self.subagent_run_id, self.agent.questions.values(), call_id, replay, approval)

    def new_id(self, kind: str) -> str:
        return f"{SUBAGENT_PREFIX if self.path else ''}{kind}_{secrets.token_hex(12)}"

    def call_id(self, wanted: str | None) -> str:
        """The model's id for a call if it can be kept. A subagent's never can: its prefix marks it in the history."""
        usable = wanted and not self.path and len(wanted) <= 64 and not wanted.startswith((SUBAGENT_PREFIX, "agui:"))
        return wanted if wanted and usable and self.tree.take_call_id(wanted) else self.new_id("call")

    def signature(self, call: Call) -> str | None:
        """The provider's, of a call in the latest reply."""
        turn = next((item for item in reversed(self.messages) if item["role"] == "assistant"), None)
        calls = turn.get("toolCalls", ()) if turn else ()
        return next((item.get("encryptedValue") for item in calls if item["id"] == call.id), None)

    def note_result(self, call_id: str, settled: Settled) -> Event:
        """Add a result to the transcript, and return the event that tells of it."""
        event = result_event(call_id, settled, self.subagent_run_id)
        message: Message = {"id": event["messageId"], "role": "tool", "toolCallId": call_id, "content": settled.content}
        if "metadata" in event:
            message["metadata"] = event["metadata"]
        self.messages.append(message)
        return event
