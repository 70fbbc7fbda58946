"""The tool loop: call the model, do what it asks, and go on until it answers or something must wait."""

from collections.abc import Collection
from contextlib import suppress
from itertools import count

from pydantic import ValidationError

from agui.agent.calls import Calls, StartSubagent, read_arguments
from agui.agent.context import Context
from agui.agent.errors import ToolError
from agui.agent.frame import Frame, Stop
from agui.agent.history import APPROVE_PREFIX
from agui.agent.hooks import After, ModelReply, ProposedCall, judge_reply
from agui.agent.invoke import failure
from agui.agent.output import OUTPUT_TOOL
from agui.agent.prompt import prepare_prompt, unasked_questions
from agui.agent.reply import Draft, ReplyWriter
from agui.agent.tools import parse_arguments
from agui.agent.values import describe_faults
from agui.interrupts.pause import Call
from agui.runtime.source import RunFailure, Settled

DEFAULT_MAX_STEPS = 25


class Loop:
    def __init__(self, frame: Frame, start_subagent: StartSubagent) -> None:
        self._frame = frame
        self._agent = frame.agent
        self._start_subagent = start_subagent
        self._ctx: Context = Context(frame)
        self._step = 0
        self._attempt = 0
        self._hidden: Collection[str] = ()

    async def run(self) -> Stop:
        budget = self._frame.tree.budget
        # A limit on model calls already bounds the loop, and asks instead of failing.
        cap = self._agent._max_steps or (None if "model_calls" in budget.maximums else DEFAULT_MAX_STEPS)
        for self._step in count():
            if limit := next((name for name in ("model_calls", "tokens") if budget.reached(name)), None):
                return Stop(pauses=[budget.pause(limit)])
            if self._step == cap:
                break
            budget.spend("model_calls")
            if (stop := await self._take_step()) is not None:
                return stop
        raise RunFailure(f"The agent did not finish within {cap} model calls.", code="max-steps")

    async def _take_step(self) -> Stop | None:
        frame, agent, emit = self._frame, self._agent, self._frame.tree.run.emit
        prompt = await prepare_prompt(frame, self._ctx, self._step)
        self._hidden = prompt.hidden
        # A hook may drop or gate a call, which a client must not have seen by then: it may run it.
        writer = ReplyWriter(frame, (lambda _: None) if agent._after else self._shown, hold_text=agent._buffer_text)
        try:
            await writer.stream(prompt)
        except BaseException:
            # A client may already be running its own tool.
            theirs = {name for name, tool in frame.tools.items() if tool.frontend}
            frame.tree.run.unmade.update(draft.id for draft in writer.drafts.values() if draft.shown not in theirs)
            raise
        verdict = await self._judge(writer) if agent._after else After()
        if verdict.block is not None:
            raise RunFailure(verdict.block, code="blocked")
        if verdict.retry is not None:
            await emit(writer.close())
            frame.messages += writer.messages(with_calls=False)
            self._send_back(verdict.retry, "too-many-retries")
            return None
        judged = {*verdict.deny, *verdict.require_approval}
        await emit(writer.release(lambda draft: self._shown(draft, judged), verdict.text))
        frame.messages += writer.messages()
        frame.demanded |= verdict.require_approval
        drafts = list(writer.drafts.values())
        if not drafts or (len(drafts) == 1 and self._is_output(drafts[0]) and drafts[0].id not in verdict.deny):
            return self._conclude(writer.text, drafts[0] if drafts else None)
        self._attempt = 0
        stop = await self._dispatch(drafts, verdict)
        return stop if stop.pauses or stop.pending else None

    def _shown(self, draft: Draft, judged: Collection[str] = ()) -> str | None:
        if self._is_output(draft):
            return None
        frame = self._frame
        tool = frame.tools.get(draft.name)
        if tool is None or not tool.frontend or frame.tree.run.dialect.holds_calls:
            return draft.name
        gated = tool.approval is not None or draft.id in judged or draft.name in self._hidden
        return APPROVE_PREFIX + draft.name if gated or frame.depth else draft.name

    def _is_output(self, draft: Draft) -> bool:
        return draft.name == OUTPUT_TOOL and self._agent._output is not None

    async def _judge(self, writer: ReplyWriter) -> After:
        calls = [propose(self._frame, draft.call) for draft in writer.drafts.values()]
        reply = ModelReply(step=self._step, attempt=self._attempt, text=writer.text, calls=calls)
        verdict = await judge_reply(self._agent._after, self._ctx, reply, buffered=self._agent._buffer_text)
        await self._frame.tree.state.send()
        return verdict

    async def _dispatch(self, drafts: list[Draft], verdict: After) -> Stop:
        calls = Calls(self._frame, self._start_subagent)
        for draft in drafts:
            denial = Settled(f"Not run: {verdict.deny[draft.id]}", "denied") if draft.id in verdict.deny else None
            if self._is_output(draft):
                self._frame.note_result(draft.id, denial or failure("call this alone, after all other tools."))
            elif draft.name in self._hidden or draft.name not in self._frame.tools:
                calls.refuse(draft.call, failure("there is no such tool."))
            elif denial:
                calls.refuse(draft.call, denial)
            else:
                calls.admit(draft.call)
        return await calls.finish()

    def _conclude(self, text: str, final: Draft | None) -> Stop | None:
        """The frame's result, or None after telling the model what is still missing."""
        output, code = self._agent._output, "invalid-output"
        if unasked := unasked_questions(self._frame, self._hidden):
            problem, code = f"You must call {unasked[0]} before you finish.", "question-not-asked"
        elif output is None:
            return Stop(text=text)
        elif final is None:
            with suppress(ValueError):
                return Stop(text=text, output=output.from_text(text))
            problem = f"Give your final answer by calling {OUTPUT_TOOL}."
        else:
            try:
                return Stop(text=text, output=output.from_arguments(final.call.arguments))
            except ToolError as error:
                problem = str(error)
            except ValidationError as error:
                problem = f"Invalid arguments: {describe_faults(error)}"
        self._send_back(problem, code, final)
        return None

    def _send_back(self, feedback: str, code: str, answering: Draft | None = None) -> None:
        frame = self._frame
        self._attempt += 1
        if self._attempt > self._agent._max_retries:
            raise RunFailure(f"The model gave no acceptable reply in {self._attempt} tries.", code=code)
        if answering:
            frame.note_result(answering.id, failure(feedback))
        else:
            frame.messages.append({"id": frame.new_id("feedback"), "role": "user", "content": feedback})


def propose(frame: Frame, call: Call) -> ProposedCall:
    """A call as hooks see it: with the arguments that would run, so that `"20"` cannot slip past a rule on 20."""
    name, output = call.name.removeprefix(APPROVE_PREFIX), frame.agent._output
    arguments = {}
    with suppress(ToolError):
        if name in frame.tools:
            arguments = read_arguments(frame.tools[name], call.arguments)
        elif output and name == OUTPUT_TOOL:
            arguments = parse_arguments(call.arguments)
    return ProposedCall(id=call.id, name=name, arguments=arguments)
