"""Hooks around each model call. Every hook is asked, and the strictest verdict wins."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from agui._calling import call_hook
from agui.agent.context import Context
from agui.agent.values import describe_faults
from agui.interrupts.refusal import RunFailure
from agui.models.base import ModelMessage
from agui.protocol import wire

log = logging.getLogger("agui.agent")
_Verdict = TypeVar("_Verdict")


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """What a `before_model` hook sees."""

    step: int
    """Counts this agent's model calls in this run, from 0."""
    messages: Sequence[Mapping[str, Any]]
    """The history in wire form, as the model will get it. Read-only."""
    tools: Sequence[str]
    recheck: bool = False
    """No model call follows: an approved call is about to run. Only `hide` and `block` count, and state is not kept."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProposedCall:
    id: str
    name: str
    arguments: Mapping[str, Any]
    """As the tool would get them; empty if they are invalid, in which case the tool does not run."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelReply:
    """What an `after_model` hook sees."""

    step: int
    attempt: int
    """How many replies in a row were sent back before this one."""
    text: str
    calls: Sequence[ProposedCall]
    recheck: bool = False
    """Not a reply, but one call as an approver edited it. `deny`, `block` and `retry` all deny it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Before:
    instructions: str | None = None
    """Added for this model call."""
    hide: Collection[str] = ()
    """Tools that the model is not offered, and that do not run if it calls them anyway."""
    block: str | None = None
    """Fails the run with this message."""
    messages: Sequence[Mapping[str, Any]] | None = None
    """What this model call, and any later hook, is shown. The client's history is untouched."""


@dataclass(frozen=True, slots=True, kw_only=True)
class After:
    block: str | None = None
    """Fails the run with this message."""
    retry: str | None = None
    """Drops the reply and calls the model again with this feedback."""
    deny: Mapping[str, str] = field(default_factory=dict)
    """Call ids, each with the reason that the model is given."""
    require_approval: Mapping[str, str] = field(default_factory=dict)
    """Call ids, each with the message that the approver is shown."""
    text: str | None = None
    """Replaces the reply's text. The hook must be registered with `buffer_text=True`."""


Hook = Callable[[Context, Any], Any]


async def judge_call(hooks: Sequence[Hook], ctx: Context, call: ModelCall) -> Before:
    verdicts: list[Before] = []
    messages = None
    for hook in hooks:
        for verdict in await _run_all([hook], ctx, call, Before):
            verdicts.append(verdict)
            if verdict.messages is not None:  # Passed on, or one hook's window would undo another's redaction.
                messages = _checked_messages(verdict.messages)
                call = replace(call, messages=messages)
    hidden = {name for item in verdicts for name in ([item.hide] if isinstance(item.hide, str) else item.hide)}
    if unknown := hidden.difference(call.tools):
        raise _failed(ValueError(f"a hook hides {min(unknown)!r}, which is not among the tools"))
    return Before(
        instructions="\n\n".join(item.instructions for item in verdicts if item.instructions),
        hide=hidden,
        messages=messages,
        block=next((item.block for item in verdicts if item.block is not None), None),
    )


async def judge_reply(hooks: Sequence[Hook], ctx: Context, reply: ModelReply, *, buffered: bool) -> After:
    verdicts = await _run_all(hooks, ctx, reply, After)
    if not all(isinstance(part, Mapping) for item in verdicts for part in (item.deny, item.require_approval)):
        raise _failed(TypeError("deny and require_approval map call ids to messages"))
    deny = {key: str(why) for item in verdicts for key, why in item.deny.items()}
    ask = {key: str(why) for item in verdicts for key, why in item.require_approval.items() if key not in deny}
    if unknown := {*deny, *ask}.difference(call.id for call in reply.calls):
        raise _failed(ValueError(f"a hook names the call {min(unknown)!r}, which is not in the reply"))
    text = next((item.text for item in reversed(verdicts) if item.text is not None), None)
    if text is not None and not buffered:
        raise _failed(ValueError("a hook replaces text that was already streamed; register it with buffer_text=True"))
    feedback = [item.retry for item in verdicts if item.retry is not None]
    return After(
        block=next((item.block for item in verdicts if item.block is not None), None),
        retry="\n".join(feedback) if feedback else None,
        deny=deny,
        require_approval=ask,
        text=text,
    )


async def call_developer(function: Callable[..., Any], *args: Any) -> Any:
    """Call a hook, or a function that gives instructions or limits."""
    try:
        return await call_hook(function, *args)
    except RunFailure:
        raise
    except Exception as error:
        raise _failed(error) from error


async def _run_all(hooks: Sequence[Hook], ctx: Context, subject: Any, kind: type[_Verdict]) -> list[_Verdict]:
    verdicts = [verdict for hook in hooks if (verdict := await call_developer(hook, ctx, subject)) is not None]
    if not all(isinstance(verdict, kind) for verdict in verdicts):
        raise _failed(TypeError(f"this hook must return {kind.__name__} or None"))
    return verdicts


def _checked_messages(given: Sequence[Mapping[str, Any]]) -> list[ModelMessage]:
    try:
        messages = _messages().validate_python([{"id": "hook", **message} for message in given])
        for message in messages:
            if message["role"] not in ("system", "developer", "user", "assistant", "tool"):
                raise ValueError(f"a model is shown no {message['role']} messages")
            if not isinstance(message.get("content"), str) and message["role"] in ("user", "tool"):
                _parts().validate_python(message.get("content"), strict=True)
            elif not isinstance(message.get("content", "" if message["role"] == "assistant" else None), str):
                raise TypeError(f"the content of a {message['role']} message is text")
    except (TypeError, ValueError) as error:
        # Pydantic's own message would put the conversation in the log.
        problem = describe_faults(error) if isinstance(error, ValidationError) else error
        raise _failed(TypeError(f"Before(messages=) takes messages like those of the call: {problem}")) from None
    return messages


@cache
def _messages() -> TypeAdapter[list[ModelMessage]]:
    return TypeAdapter(list[ModelMessage])


@cache
def _parts() -> TypeAdapter[list[wire.ContentPart]]:
    return TypeAdapter(list[wire.ContentPart])


def _failed(error: Exception) -> RunFailure:
    log.error("a hook failed", exc_info=error)
    return RunFailure("A hook failed. The server's log has the cause.", code="hook-failed")
