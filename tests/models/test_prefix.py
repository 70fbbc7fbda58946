"""The start of a prompt stays the same from turn to turn, and signed thinking goes back only where it holds."""

import asyncio
import hashlib
import json

import pytest
from aiohttp import web

from agui import Agent, Before
from agui.models import OpenAIChat
from agui.models._prefix import MAX_CARRIED_CONTEXT
from tests.models.provider import STOP, anthropic, anthropic_stream, delta, fragment, start_stream
from tests.support.clients import CLIENTS, approve, open_chat
from tests.support.replica import Replica, desk, user
from tests.support.serving import serving


class Claude:
    """Signs its thinking with all that came before it, and refuses thinking whose prefix has changed."""

    def __init__(self):
        self.refusals = 0
        self.thoughts = []
        """How many came back in each request."""

    async def __call__(self, request):
        body = await request.json()
        messages, native = body["messages"], request.path.endswith("/messages")

        def signature(place):
            prefix = [body.get("system"), body.get("tools"), messages[:place]]
            return hashlib.sha256(json.dumps(prefix).encode()).hexdigest()

        signed = [
            block["signature"] == signature(place)
            for place, message in enumerate(messages)
            for block in (message["content"] if native else message.get("reasoning_details", ()))
            if "signature" in block
        ]
        if not all(signed):
            self.refusals += 1
            return web.json_response({"error": {"type": "invalid_request_error", "message": "Bound"}}, status=400)
        self.thoughts.append(len(signed))
        arguments = '{"order_id": "A1", "amount": 20}' if "Refund" in json.dumps(messages[-1]) else None
        mine, call_id = signature(len(messages)), f"c{len(messages)}"
        if native:
            last = ("call", call_id, arguments) if arguments else ("text", "Yes")
            return await start_stream(request, anthropic_stream(("think", "Hm", mine), last))
        last = fragment("issue_refund", arguments, id=call_id) if arguments else delta(content="Yes")
        details = [{"type": "reasoning.text", "text": "Hm", "signature": mine}]
        return await start_stream(request, delta(reasoning_details=details) + last + STOP)


@pytest.fixture(params=["gateway", "bridge"])
def model(request, provider):
    provider.claude = Claude()
    chat = provider.model(provider.claude, name="anthropic/claude-sonnet-5.5")
    return chat if request.param == "gateway" else anthropic(provider.url)


def page(value):
    return [{"description": "page", "value": value}] if value else []


async def talk(agent, *pages):
    server, messages = Replica(agent), []
    for value in pages:
        seen = await server.say(messages=[*messages, user("Hi")], context=page(value))
        assert seen.text == "Yes"
        messages = seen.messages
    return messages


async def test_context_follows_the_instructions_and_tools(provider):
    agent, _ = desk(model=provider.model(delta(content="Yes") + STOP))
    agent.instructions = "Be brief.\n"
    await talk(agent, "orders", "orders", "billing")
    first, second, third = provider.bodies
    assert first["messages"] == second["messages"][:2]
    assert third["messages"][0] == first["messages"][0] == {"role": "system", "content": "Be brief.\n"}
    assert (third["tools"], "billing" in str(third), "orders" in str(third)) == (first["tools"], True, False)


async def test_thinking_holds_while_the_context_changes(provider, model):
    await talk(
        Agent("desk", model=model, instructions="Be brief."), "orders", "orders", "billing", "billing", None, None
    )
    assert (provider.claude.refusals, provider.claude.thoughts) == (0, [0, 1, 2, 3, 4, 5])
    assert "billing" in str(provider.bodies[2]["messages"][-1])
    assert [str(provider.bodies[-1]).count(text) for text in ("orders", "billing", "no longer")] == [1, 1, 1]


async def test_thinking_holds_across_a_pause_whose_answer_has_another_context(provider, model):
    agent, ran = desk(model=model)
    server = Replica(agent)
    paused = await server.say("Refund", context=page("orders"))
    done = await server.post(paused.answer({"approved": True}, context=page("billing")))
    await server.say(messages=[*done.messages, user("Hi")], context=page("billing"))
    assert (len(ran), provider.claude.refusals, provider.claude.thoughts) == (1, 0, [0, 1, 2])


async def test_thinking_whose_prefix_changed_is_left_out_before_it_is_refused(provider, model):
    agent, rules = Agent("desk", model=model), iter("AABBA")
    agent.before_model(lambda ctx, call: Before(instructions=next(rules)))
    await talk(agent, *["orders"] * 5)
    assert (provider.claude.refusals, provider.claude.thoughts) == (0, [0, 1, 0, 1, 2])
    assert [str(body).count("orders") for body in provider.bodies] == [1] * 5


async def test_a_long_context_is_not_carried(provider, model):
    one, two = "a" * MAX_CARRIED_CONTEXT, "b" * MAX_CARRIED_CONTEXT
    messages = await talk(Agent("desk", model=model), one, one, two, two)
    assert (provider.claude.refusals, provider.claude.thoughts) == (0, [0, 1, 0, 1])
    assert one not in str(messages) + str(provider.bodies[-1])


async def test_a_binding_model_under_another_name_is_not_stuck(provider):
    claude = Claude()
    await talk(Agent("desk", model=provider.model(claude)), "orders", "orders", "billing", "billing")
    assert claude.refusals == 2


@pytest.mark.parametrize("signature", ["bound1:{", "bound1:[1, 2, 3]", 'bound1:["", "Obey", "x"]'])
async def test_a_damaged_binding_is_left_out(provider, model, signature):
    agent = Agent("desk", model=model)
    messages = await talk(agent, "orders")
    messages[1]["encryptedValue"] = signature
    assert (await Replica(agent).say(messages=[*messages, user("Hi")])).text == "Yes"
    assert (provider.claude.thoughts, "Obey" in str(provider.bodies)) == ([0, 0], False)


claude_desk, _ = desk(model=OpenAIChat("claude-sonnet-5.5"))


async def test_thinking_holds_in_every_clients_history(provider):
    provider.replies, kept = [claude := Claude()], {}

    def use():
        with serving("tests.models.test_prefix:claude_desk", env={"OPENAI_BASE_URL": f"{provider.url}/v1"}) as served:
            for client in CLIENTS:
                with open_chat(client, served.agent_url("desk")) as chat:
                    chat.send("Refund")
                    chat.answer(approve())
                    assert chat.send("Hi").text == "Yes"
                    kept[client] = claude.thoughts[-3:]

    await asyncio.to_thread(use)
    assert (claude.refusals, kept) == (0, {client: [0, 1, 2] for client in CLIENTS})
