"""What a tool, a hook or a rule is given."""

import asyncio
import concurrent.futures
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, overload

from typing_extensions import TypeVar

from agui.agent.approval import Decision, check_lifetime
from agui.agent.questions import Question
from agui.agent.replay import Replay
from agui.agent.tree import Tree
from agui.agent.values import Shape, to_json
from agui.interrupts.pause import Prompt
from agui.interrupts.schemas import check_schema
from agui.protocol import ContextItem
from agui.protocol.wire import Event, Schema
from agui.runtime.guard import text_events
from agui.runtime.run import Caller, Deps

State = TypeVar("State", default=Any)
Value = TypeVar("Value")
Request = TypeVar("Request")
Arguments = ParamSpec("Arguments")


class Context(Generic[Deps, State]):
    """One run's caller and state and, inside a tool, the ways to pause and to report."""

    def __init__(
        self,
        tree: Tree,
        subagent_run_id: str | None = None,
        questions: Iterable[Question] = (),
        call_id: str | None = None,
        replay: Replay | None = None,
        approval: Decision | None = None,
    ) -> None:
        self._tree = tree
        self._subagent_run_id = subagent_run_id
        self._questions = questions
        self._replay = replay
        self._loop = asyncio.get_running_loop()
        run = tree.run
        self.caller: Caller[Deps] = run.caller
        self.deps: Deps = tree.deps
        self.thread_id: str = run.thread_id
        self.run_id: str = run.run_id
        self.forwarded_props: Any = run.forwarded_props
        """From the client, and as untrusted as `context` and `state`."""
        self.call_id = call_id
        self.approval = approval
        """The approval that let this call run, if it needed one."""

    @property
    def context(self) -> list[ContextItem]:
        return [ContextItem.model_validate(item) for item in self._tree.run.context]

    @property
    def state(self) -> State:
        """The shared state: an instance of `Agent(state=...)`, or else plain JSON. Change it in place, or assign."""
        value: State = self._tree.state.value
        return value

    @state.setter
    def state(self, value: State | Mapping[str, object]) -> None:
        self._tree.state.value = value

    @property
    def idempotency_key(self) -> str:
        """The same each time this call is resumed or tried again, and different for every other call."""
        return self._in_tool("idempotency_key").memory.setdefault("key", secrets.token_hex(16))

    @overload
    async def ask(self, answer: Question[Request, Value], prompt: Request, /, *, key: str | None = None) -> Value: ...

    @overload
    async def ask(
        self,
        answer: type[Value],
        prompt: str,
        *,
        key: str | None = None,
        choices: Sequence[object] | None = None,
        expires_in: float | None = None,
    ) -> Value: ...

    @overload
    async def ask(
        self, answer: Any, prompt: str, *, key: str | None = None, expires_in: float | None = None
    ) -> Any: ...

    async def ask(
        self,
        answer: Any,
        prompt: Any,
        *,
        key: str | None = None,
        choices: Sequence[object] | None = None,
        expires_in: float | None = None,
    ) -> Any:
        """Pause until the person answers, and return a validated value. Raises `AskCancelled`.

        `answer` is a type, a JSON Schema or a `Question`.

        The tool starts again on the resume, so put whatever must not repeat in `once`. Without a `key`, questions
        are told apart by their order.
        """
        replay = self._in_tool("ask")
        replay.count += 1
        key = key or f"#{replay.count}"
        if isinstance(answer, Question):
            return await replay.ask(key, answer._answer, self._contract_prompt(answer, prompt, key), answer.expires_in)
        if not isinstance(prompt, str):
            raise TypeError("ctx.ask takes the answer's type, then the question as text")
        check_lifetime(expires_in)
        if isinstance(answer, dict):  # The gate checks an answer against its pause's schema.
            check_schema(answer, "the schema given to ctx.ask")
            shape, schema = Shape(Any), answer
        else:
            schema = (shape := Shape(answer)).schema
        if choices is not None:
            schema = _with_choices(schema, choices)
        return await replay.ask(
            key, shape, Prompt(reason="input_required", message=prompt, response_schema=schema), expires_in
        )

    @overload
    async def once(
        self,
        key: str,
        function: Callable[Arguments, Awaitable[Value]],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Value: ...

    @overload
    async def once(
        self, key: str, function: Callable[Arguments, Value], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value: ...

    async def once(self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a sync or async function, unless this call already did under `key` before a pause.

        The value is recorded as JSON, and rebuilt by the function's return annotation.
        """
        return await self._in_tool("once").once(key, function, args, kwargs)

    async def progress(self, message: str, *, done: float | None = None, total: float | None = None) -> None:
        """Tell the client how far this call is. Each report replaces the last."""
        content = {"message": message, "done": done, "total": total, "toolCallId": self.call_id}
        await self.activity("progress", {key: value for key, value in content.items() if value is not None})

    async def activity(self, kind: str, content: object, *, key: str = "") -> None:
        """Show an object to the client, in place of the last one of this kind and key from this call."""
        plain = to_json(content)
        if not isinstance(plain, Mapping):
            raise TypeError("an activity's content must be an object")
        message_id = f"{self.call_id or self.run_id}:{kind}:{key}"
        await self._send(
            {"type": "ACTIVITY_SNAPSHOT", "messageId": message_id, "activityType": str(kind), "content": plain}
        )

    async def custom(self, name: str, value: object = None) -> None:
        await self._send({"type": "CUSTOM", "name": str(name), "value": to_json(value)})

    async def send_state(self) -> None:
        """Send the state's changes now. They are also sent with each report, and when the tool ends."""
        await self._tree.state.send()

    async def finish_reply(self, text: str | None = None) -> None:
        """End the client's response, with a last message if one is given. The run goes on in the background."""
        self._in_tool("finish_reply")
        await self.send_state()
        if text:
            await self._tree.run.emit(text_events(f"msg_{secrets.token_hex(12)}", str(text)))
        await self._tree.run.finish_reply()

    def wait(self, coroutine: Coroutine[Any, Any, Value]) -> Value:
        """Lets a sync tool use the async methods: `ctx.wait(ctx.ask(bool, "Sure?"))`."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            try:
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
            except concurrent.futures.CancelledError:
                raise asyncio.CancelledError from None  # The other kind is an Exception, which a tool might catch.
        coroutine.close()
        raise RuntimeError("ctx.wait is for sync tools; in async code, use await")

    @property
    def _is_answering(self) -> bool:
        """The run answers a pause, which must be judged by the tools as they are now."""
        return bool(self._tree.run.admission.resume.answers)

    async def _send(self, event: Event) -> None:
        await self.send_state()
        if self._subagent_run_id:
            event["subagentRunId"] = self._subagent_run_id
        await self._tree.run.emit([event])

    def _in_tool(self, what: str) -> Replay:
        if self._replay is None:
            raise RuntimeError(f"ctx.{what} works only inside a tool")
        return self._replay

    def _contract_prompt(self, question: Question, request: Any, key: str) -> Prompt:
        if not any(listed is question for listed in self._questions):
            raise RuntimeError(
                f"list the question {question.name} in Agent(questions=...), so that its version can be checked"
            )
        request = question._request.dump(question._request.read(to_json(request)))
        text = request.get("question")
        return Prompt(
            reason="input_required",
            message=text if isinstance(text, str) and text else question.description,
            response_schema=question._answer.schema,
            contract={"name": question.name, "version": question.version, "key": key, "request": request},
            client_schemas=question.client_schemas,
        )


class OutsideRun(Context):
    """For listing a caller's tools where there is no run. It has no thread, and what it reports goes nowhere."""

    context: list[ContextItem] = []  # noqa: RUF012
    state: Any = None
    _is_answering = False

    def __init__(self, caller: Caller, deps: object, state: object) -> None:
        self.caller, self.deps, self.state, self.context = caller, deps, state, []
        self.thread_id = self.run_id = ""
        self.forwarded_props = self.call_id = self.approval = self._replay = None

    async def send_state(self) -> None:
        return None

    async def _send(self, event: Event) -> None:
        return None


def _with_choices(schema: Schema, choices: Sequence[object]) -> Schema:
    if isinstance(choices, str) or not choices:
        raise ValueError("choices must be a list with at least one value")
    allowed = {"enum": to_json(list(choices))}
    if schema.get("type") == "array":
        return {**schema, "items": {**schema.get("items", {}), **allowed}, "uniqueItems": True}
    return schema | allowed
