"""The agent's pauses, and how they are found again.

`Pause.private` is a stored format. Its keys, all optional:

    via        [call id, tool name] for each subagent between the root and the pause
    frames     those subagents' transcripts and held calls, by call id; only on the first pause of each
    message    an approval's text, if it cannot be derived from the arguments
    signature  the provider's signature of the call, which assistant-ui does not keep
    ask        [key, digest] of the open question
    memory     what the tool kept: answers, `once` values, its idempotency key, its approval, its edited arguments
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agui.agent.approval import Approval, fill_in
from agui.agent.frame import tools_of_root
from agui.agent.history import APPROVE_PREFIX
from agui.agent.replay import Asked
from agui.agent.tools import Tool, parse_arguments
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call, Pause, Prompt
from agui.runtime.run import Run

if TYPE_CHECKING:
    from agui.agent.agent import Agent


def private_of(pause: Pause) -> dict[str, Any]:
    return pause.private or {}


def approval_pause(tool: Tool, call: Call, message: str | None, signature: str | None) -> Pause:
    private = {key: value for key, value in (("message", message), ("signature", signature)) if value}
    return Pause(
        kind="approval",
        prompt=_approval_prompt(tool, call, message),
        call=call,
        version=tool.version,
        private=private or None,
        derived=True,
        expires_in=tool.approval.expires_in if tool.approval else None,
    )


def question_pause(agent: "Agent", tool: Tool, call: Call, asked: Asked, memory: dict[str, Any]) -> Pause:
    return Pause(
        kind="question",
        prompt=asked.prompt,
        call=call,
        version=_question_version(agent, tool, asked.prompt),
        private={"ask": [asked.key, asked.digest], "memory": memory},
        expires_in=asked.expires_in,
    )


def locate(root: "Agent", pause: Pause, run: Run | None) -> "tuple[Agent, Tool | None] | None":
    """The agent and tool that a pause belongs to today. None if a subagent on the way is gone."""
    agent = root
    for _, name in private_of(pause).get("via", ()):
        if name not in agent._tools or (child := agent._tools[name].subagent) is None:
            return None
        agent = child
    tools = tools_of_root(root, run) if run and not pause.root else agent._tools
    return agent, tools.get(pause.call.name.removeprefix(APPROVE_PREFIX)) if pause.call else None


def restore(root: "Agent", pause: Pause, run: Run) -> Pause | None:
    found = locate(root, pause, run)
    if found is None:
        return None
    agent, tool = found
    if pause.call is None or pause.kind == "client-tool":
        return pause
    if tool is None:
        return None
    if pause.kind == "question":
        return replace(pause, version=_question_version(agent, tool, pause.prompt))
    return replace(
        pause, version=tool.version, prompt=_approval_prompt(tool, pause.call, private_of(pause).get("message"))
    )


def _approval_prompt(tool: Tool, call: Call, message: str | None) -> Prompt:
    approval = tool.approval or Approval()
    if message is None and isinstance(approval.message, str):
        defaults = {name: item["default"] for name, item in tool.parameters["properties"].items() if "default" in item}
        message = fill_in(approval.message, defaults | parse_arguments(call.arguments))
    return Prompt(
        reason="tool_call",
        message=message or f"Allow {tool.name}?",
        input_schema=tool.parameters if approval.editable else None,
        approve_schema=tool.payloads[True].schema if True in tool.payloads else None,
        deny_schema=tool.payloads[False].schema if False in tool.payloads else None,
        client_schemas=tool.client_schemas,
    )


def _question_version(agent: "Agent", tool: Tool, prompt: Prompt) -> str:
    question = agent._questions.get(prompt.contract["name"]) if prompt.contract else None
    return digest(tool.version, question._digest if question else None, size=9)
