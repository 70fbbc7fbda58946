"""What an approver is shown of the conversation that led to an item."""

from agui.durable.conversation import MAX_MESSAGES, conversation
from tests.durable.people import bearer
from tests.server.wire import refusal


async def test_it_is_for_those_who_see_the_item_while_it_is_open(world):
    tab = await world.ann.tab().say("refund A")
    (item,) = await world.manager.inbox()
    path = f"/interrupts/{item['id']}/conversation"
    shown = await world.manager.get(path)
    assert shown == await world.ann.get(path)
    assert (shown["messages"][0]["content"], shown["earlier"]) == ("refund A", 0)
    assert refusal(await world.bob.call("GET", path)) == (404, "unknown-interrupt")

    await world.manager.decide(item)
    await world.ann.settled(tab.thread)
    assert refusal(await world.manager.call("GET", path)) == (409, "conflict")


async def test_an_approver_gets_no_results_and_no_call_that_is_for_another(world):
    tab = await world.ann.tab().say("count X")
    await tab.say("refund A, audit B")
    (item,) = await world.manager.inbox()
    messages = (await world.manager.get(f"/interrupts/{item['id']}/conversation"))["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user", "assistant"]
    assert [call["function"]["name"] for message in messages for call in message.get("toolCalls", ())] == ["refund"]


def test_only_the_latest_of_what_was_said_is_kept():
    private = [
        {"id": "s", "role": "system", "content": "secret"},
        {"id": "r", "role": "reasoning", "content": "secret"},
        {"id": "a", "role": "assistant", "content": "secret", "subagentRunId": "sub"},
    ]
    said = [{"id": str(number), "role": "user", "content": "hi"} for number in range(MAX_MESSAGES + 2)]
    history = [*({**message, "metadata": {"key": "secret"}} for message in said), *private]
    assert conversation(history, ()) == {"messages": said[2:], "earlier": 2}


async def test_the_list_of_agents_says_who_is_signed_in(world):
    listing = (await world.client.get("/agents", headers=bearer("ann"))).json()
    assert listing["caller"] == {"id": "ann", "roles": []}
