"""The agent's pauses: how they are raised, and whether they still hold when they come back."""

from agui._replace import replace
from agui.agent.approval import Approval
from agui.agent.definition import Definition
from agui.agent.equipment import Kit, kit_in_run, with_declared
from agui.agent.frame import Private, private_of
from agui.agent.replay import Asked, Memory
from agui.agent.tools import Tool
from agui.dialects.standard import real_name
from agui.interrupts.hashing import digest
from agui.interrupts.pause import Call, Pause, Prompt
from agui.runtime.run import Run


def approval_pause(tool: Tool, call: Call, message: str | None, signature: str | None) -> Pause:
    private: Private = {"message": message} if message else {}
    if signature:
        private["signature"] = signature
    return Pause(
        kind="approval",
        prompt=_approval_prompt(tool, call, message),
        call=call,
        version=tool.version,
        private=private or None,
        derived=True,
        expires_in=tool.approval.expires_in if tool.approval else None,
    )


def question_pause(agent: Definition, tool: Tool, call: Call, asked: Asked, memory: Memory) -> Pause:
    return Pause(
        kind="question",
        prompt=asked.prompt,
        call=call,
        version=_question_version(agent, tool, asked.prompt),
        private=Private(ask=[asked.key, asked.digest], memory=memory),
        expires_in=asked.expires_in,
    )


async def restore(root: Definition, pause: Pause, run: Run) -> Pause | None:
    agent = agent_of(root, pause)
    if agent is None or pause.call is None or pause.kind == "client-tool":
        return pause if agent else None
    name, kit = real_name(pause.call.name), await kit_in_run(root, agent, run)

    async def declared() -> Kit:
        return with_declared(kit, root, run)

    tool = kit.tools.get(name)
    if tool is None and not pause.root:  # Once for the run, or it would cost its answers times its frontend tools.
        tool = (await run.resources.once("declared", declared)).tools.get(name)
    message = private_of(pause).get("message")
    if tool and is_for(agent, tool, pause):
        return pause if pause.kind == "question" else replace(pause, prompt=_approval_prompt(tool, pause.call, message))
    if kit.whole or (tool and name in agent.tools):
        return None
    # An outage makes nothing stale. The answer will be refused, and this is enough to ask again.
    plain = Prompt(reason="tool_call", message=message or f"Allow {name}?")
    return pause if pause.kind == "question" else replace(pause, prompt=plain)


def is_for(agent: Definition, tool: Tool | None, pause: Pause) -> bool:
    """Whether this is the tool that raised an approval or a question, and is as it was then."""
    if tool is None:
        return False
    return pause.version == (_question_version(agent, tool, pause.prompt) if pause.kind == "question" else tool.version)


def needs_kit(root: Definition, pause: Pause) -> Definition | None:
    """The agent whose toolsets tell the terms of this approval, if they do."""
    agent = agent_of(root, pause)
    if agent is None or not agent.toolsets or pause.call is None or pause.kind != "approval":
        return None
    return None if pause.call.name in agent.tools or pause.call.name != real_name(pause.call.name) else agent


def agent_of(root: Definition, pause: Pause) -> Definition | None:
    """None if a subagent on the way is gone."""
    agent: Definition | None = root
    for _, name in private_of(pause).get("via", ()):
        agent = agent and agent.subagents.get(name)
    return agent


def _approval_prompt(tool: Tool, call: Call, message: str | None) -> Prompt:
    arguments, approve, deny = tool.repaired(call.arguments), tool.payloads.get(True), tool.payloads.get(False)
    return Prompt(
        reason="tool_call",
        message=message or (tool.policy and tool.policy.filled_in(arguments)) or f"Allow {tool.name}?",
        arguments=None if arguments == call.arguments else arguments,
        input_schema=tool.parameters if (tool.approval or Approval()).editable else None,
        approve_schema=approve.schema if approve else None,
        payload_optional=True if approve and approve.accepts_none else None,
        deny_schema=deny.schema if deny else None,
        client_schemas=tool.client_schemas,
    )


def _question_version(agent: Definition, tool: Tool, prompt: Prompt) -> str:
    question = agent.questions.get(prompt.contract["name"]) if prompt.contract else None
    return digest(tool.version, question._digest if question else None, size=9)
