"""The request that goes upstream. Only a seal can put an answer into it."""

from collections import Counter
from collections.abc import Sequence

from agui.interrupts.refusal import RunFailure
from agui.protocol.wire import JsonObject, Message, ResumeEntry
from agui.proxy.asks import resume_entry
from agui.proxy.attachments import with_notes
from agui.proxy.history import for_upstream, upstream_id
from agui.proxy.quirks import ANSWER_PROPS, BARRED_PROPS, langgraph, microsoft, pydantic_ai, tanstack
from agui.proxy.rounds import Round
from agui.proxy.threads import UpstreamThread
from agui.runtime.run import Run

MAX_CLASHES = 32


def refuse_unsealed_answers(props: object) -> None:
    for key, value in props.items() if isinstance(props, dict) else ():
        if _plain(key) in ANSWER_PROPS and value not in (None, {}, []):
            message = f"forwardedProps.{_plain(key)} is not accepted. Answer an interrupt with an entry in `resume`."
            raise RunFailure(message, code="unknown-interrupt")


class Requests:
    def __init__(
        self, run: Run, start: Round, thread: UpstreamThread, server_tools: frozenset[str], repairs: Counter[str]
    ) -> None:
        self._run = run
        self._round = start
        self._thread = thread
        self._repairs = repairs
        self._sent = 0
        self.tools = [tool for tool in run.tools if tool["name"] not in server_tools]
        self.tool_names = {tool["name"] for tool in self.tools}
        self.clashing: list[str] = []
        """Tools that the client declares and the upstream says are its own."""
        self.kept_back: list[Message] = []
        """What the user said beside an answer, for an upstream that must get the two in turn."""
        for name in (self._round.carry or {}).get("clashing", ()):
            self._leave_out(name)
        props = {} if run.forwarded_props is None else run.forwarded_props
        if isinstance(props, dict):
            barred = {key for key in props if _plain(key) in BARRED_PROPS}
            repairs.update("barred-prop" for key in barred if props[key])
            props = {key: value for key, value in props.items() if key not in barred}
        self._props = props

    def leave_out_clash(self, error: str) -> bool:
        """TanStack declares a server's tool to type its approval, and Pydantic AI refuses the second of that name."""
        clash = pydantic_ai.clashing_tool(error)
        return clash is not None and len(self.clashing) < MAX_CLASHES and self._leave_out(clash)

    def _leave_out(self, name: str) -> bool:
        declared, self.tools = self.tools, [tool for tool in self.tools if tool["name"] != name]
        self.tool_names.discard(name)
        self.clashing.append(name)
        return len(self.tools) < len(declared)

    def to_go_on(self) -> JsonObject:
        """A request without answers, for the conversation as it now stands."""
        run = self._run
        messages = run.transcript() if self._sent or self._round.answers else self._round.messages
        if self.kept_back:
            last = {message["id"] for message in self.kept_back}
            messages = [message for message in messages if message["id"] not in last] + self.kept_back
        request = self._request(self._thread.id, for_upstream(messages, (), self._repairs))
        request["state"] = self._thread.without_echo(request["state"])
        if "parentRunId" in run.request and not run.request["resume"]:
            request["parentRunId"] = run.request["parentRunId"]
        return request

    def to_resume(self, carry: JsonObject) -> JsonObject:
        waiting = [*(answer.pause.call for answer in self._round.answers if answer.pause.call), *self._round.held]
        unseen = [answer.pause.private["call"] for answer in self._round.answers if "call" in answer.pause.private]
        messages = for_upstream(self._round.messages, waiting, self._repairs, reserved=unseen)
        if waiting and (
            tanstack.misplaces_results(self._round.answers) or microsoft.misplaces_results(self._round.answers)
        ):
            while messages and messages[-1]["role"] == "user":
                self.kept_back.append(messages.pop())
            self.kept_back.reverse()
        if microsoft.would_start_again(self._round.answers):
            messages = []
        request = self._request(carry["thread"], messages) | {"parentRunId": carry["run"]}
        if langgraph.was_asked(self._round.answers[0]):
            props = self._props if isinstance(self._props, dict) else {}
            return request | {"forwardedProps": props} | langgraph.resume_fields(self._round.answers, props)
        return request | {
            "resume": [*map(resume_entry, self._round.answers), *_outputs(carry.get("outputs", {}), messages)]
        }

    def _request(self, thread: str, messages: list[Message]) -> JsonObject:
        run = self._run
        self._sent += 1
        state = (
            run.current_state() if self._round.answers else run.state
        )  # An attempt that failed may have left half of one.
        return {
            "threadId": thread,
            "runId": run.run_id if self._sent == 1 else f"{run.run_id}-{self._sent}",
            "protocolVersion": "1.0",
            "messages": with_notes(messages, self._thread.note.contents.refused),
            "tools": self.tools,
            "context": run.context,
            "state": {} if state is None else state,
            "forwardedProps": self._props,
        }


def _outputs(interrupts: dict[str, str], messages: Sequence[Message]) -> list[ResumeEntry]:
    """TanStack's server asks for a frontend tool's output with an interrupt, which the tool's result answers."""
    results = {
        upstream_id(message["toolCallId"]): message["content"] for message in messages if "toolCallId" in message
    }
    return [
        {"interruptId": interrupt_id, "status": "resolved", "payload": results.get(call_id, "")}
        for call_id, interrupt_id in interrupts.items()
    ]


def _plain(key: str) -> str:
    """The adapters take these keys in several spellings."""
    return key.replace("_", "").lower()
