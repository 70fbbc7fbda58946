"""The model's side of a frame: call it, let the hooks judge its reply, and go on until it makes calls or answers."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import ValidationError

from agui.agent.errors import ToolError
from agui.agent.frame import Frame
from agui.agent.hooks import After, ModelReply, ProposedCall, judge_reply
from agui.agent.invoke import failure
from agui.agent.output import OUTPUT_TOOL
from agui.agent.prompt import prepare_prompt, unasked_questions
from agui.agent.reply import Draft, ReplyWriter
from agui.agent.tools import parse_arguments
from agui.agent.values import describe_faults
from agui.dialects.standard import real_name
from agui.interrupts.pause import Call
from agui.interrupts.refusal import RunFailure
from agui.ledger import outcomes
from agui.ledger.outcomes import Settled
from agui.protocol.codes import ErrorCode
from agui.runtime.source import Ending

DEFAULT_MAX_STEPS = 25

Proposals = list[tuple[Call, Settled | None]]
"""A reply's calls, each with its result if a hook has refused it."""


class Loop:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._agent = frame.agent
        self._ctx = frame.context()
        self._step = -1
        self._attempt = 0
        self._hidden: Collection[str] = ()

    async def next_calls(self) -> Proposals | Ending:
        budget = self._frame.tree.budget
        # A limit on model calls already bounds the loop, and asks instead of failing.
        cap = self._agent.max_steps or (None if "model_calls" in budget.maximums else DEFAULT_MAX_STEPS)
        while True:
            self._step += 1
            if limit := next((name for name in ("model_calls", "tokens") if budget.reached(name)), None):
                return Ending(pauses=[budget.pause(limit)])
            if self._step == cap:
                raise RunFailure(f"The agent did not finish within {cap} model calls.", code="max-steps")
            budget.spend("model_calls")
            if step := await self._take_step():
                return step

    async def _take_step(self) -> Proposals | Ending | None:
        frame, agent, emit = self._frame, self._agent, self._frame.tree.run.emit
        prompt = await prepare_prompt(frame, self._ctx, self._step)
        self._hidden = prompt.hidden
        # A hook may drop or gate a call, which a client must not have seen by then: it may run it.
        writer = ReplyWriter(frame, (lambda _: None) if agent.after else self._shown, hold_text=agent.buffer_text)
        await writer.stream(prompt)
        verdict = await self._judge(writer) if agent.after else After()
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
        return self._proposals(drafts, verdict)

    def _shown(self, draft: Draft, judged: Collection[str] = ()) -> str | None:
        """The name under which the client sees a call, from now on."""
        if self._is_output(draft):
            return None
        frame, run, name = self._frame, self._frame.tree.run, draft.name
        tool = frame.tools.get(name)
        if tool and tool.frontend and (tool.approval or draft.id in judged or name in self._hidden or frame.path):
            name = run.wire.conceal(name)
        if not (tool and tool.frontend) or name != draft.name:  # Otherwise the client may be running it already.
            run.calls.propose(draft.id)
        return name

    def _is_output(self, draft: Draft) -> bool:
        return draft.name == OUTPUT_TOOL and self._agent.output is not None

    async def _judge(self, writer: ReplyWriter) -> After:
        calls = [propose(self._frame, draft.call) for draft in writer.drafts.values()]
        reply = ModelReply(step=self._step, attempt=self._attempt, text=writer.text, calls=calls)
        verdict = await judge_reply(self._agent.after, self._ctx, reply, buffered=self._agent.buffer_text)
        await self._frame.tree.state.send()
        return verdict

    def _proposals(self, drafts: list[Draft], verdict: After) -> Proposals:
        proposals: Proposals = []
        for draft in drafts:
            denial = outcomes.forbidden(verdict.deny[draft.id]) if draft.id in verdict.deny else None
            if self._is_output(draft):
                self._frame.note_result(draft.id, denial or failure("call this alone, after all other tools."))
            elif draft.name in self._hidden or draft.name not in self._frame.tools:
                proposals.append((draft.call, failure("there is no such tool.")))
            else:
                proposals.append((draft.call, denial))
        return proposals

    def _conclude(self, text: str, final: Draft | None) -> Ending | None:
        """The frame's result, or None after telling the model what is still missing."""
        self._frame.text = text
        output = self._agent.output
        code: ErrorCode = "invalid-output"
        if unasked := unasked_questions(self._frame, self._hidden):
            problem, code = f"You must call {unasked[0]} before you finish.", "question-not-asked"
        elif output is None:
            return Ending()
        elif final is None:
            with suppress(ValueError):
                return Ending(result=output.from_text(text))
            problem = f"Give your final answer by calling {OUTPUT_TOOL}."
        else:
            try:
                return Ending(result=output.from_arguments(final.call.arguments))
            except ToolError as error:
                problem = str(error)
            except ValidationError as error:
                problem = f"Invalid arguments: {describe_faults(error)}"
        self._send_back(problem, code, final)
        return None

    def _send_back(self, feedback: str, code: ErrorCode, answering: Draft | None = None) -> None:
        frame = self._frame
        self._attempt += 1
        if self._attempt > self._agent.max_retries:
            raise RunFailure(f"The model gave no acceptable reply in {self._attempt} tries.", code=code)
        if answering:
            frame.note_result(answering.id, failure(feedback))
        else:
            frame.messages.append({"id": frame.new_id("feedback"), "role": "user", "content": feedback})


def propose(frame: Frame, call: Call) -> ProposedCall:
    """A call as hooks see it: with the arguments that would run, so that `"20"` cannot slip past a rule on 20."""
    name, output = real_name(call.name), frame.agent.output
    arguments = {}
    with suppress(ToolError):
        if name in frame.tools:
            arguments = frame.tools[name].read_arguments(call.arguments)
        elif output and name == OUTPUT_TOOL:
            arguments = parse_arguments(call.arguments)
    return ProposedCall(id=call.id, name=name, arguments=arguments)
