"""The state of a paused OpenAI Agents run, which the proxy keeps in the store, passes between versions."""

from pathlib import Path

from tests.release.pauses import Kind, Tab

APP = f"""{(Path(__file__).parent / "app.py").read_text()}
import agents
from agents import testing

def reply(call):
    last = call.input[-1]
    if last.get("type") == "function_call_output":
        return [testing.assistant_message(last["output"])]
    return [testing.function_call("pay", dict(order=last["content"], amount=5), call_id=uuid.uuid4().hex)]

agents.set_tracing_disabled(True)
model = testing.ScriptedModel([testing.ModelStep.respond(reply) for _ in range(20)])
server = Server(agents.Agent(name="sdk", model=model, tools=[agents.function_tool(pay, needs_approval=True)]))
"""


async def test_a_saved_run_goes_on_once(shop, settings):
    with shop.serve(released=True, source=APP, **settings) as old, shop.serve(source=APP, **settings) as new:
        for pausing, answering in ((old, [new, old, new]), (old, [old, new]), (new, [old, new, old])):
            tab = await Tab(Kind(str, agent="sdk")).pause(pausing)
            for replica in answering:
                done = await tab.answer(replica)
                assert replica is old or (done.turn.outcome, shop.paid(tab)) == ("success", [5])
            assert shop.paid(tab) == [5]
