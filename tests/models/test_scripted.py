import pytest

from agui.models import ModelError, Reply, ScriptedModel, ToolCall, Usage
from agui.models.scripted import MAX_RECORDED_REQUESTS
from tests.models.provider import Heard, hear, user


async def test_steps_play_in_order_and_then_run_out():
    model = ScriptedModel(
        " Two  words\n",
        ["First", ToolCall("a", {"x": 1}, id="c1"), ToolCall("b", "{broken")],
        ValueError("boom"),
        Reply("Yes", reasoning="Hm", usage=Usage(1, 2)),
    )
    assert (await hear(model)).text == " Two  words\n"
    assert (await hear(model)).called == [("c1", "a", '{"x": 1}'), (None, "b", "{broken")]
    with pytest.raises(ValueError, match="boom"):
        await hear(model)
    assert await hear(model) == Heard("Yes", "Hm", usage=Usage(1, 2))
    with pytest.raises(ModelError, match="after its last step"):
        await hear(model)


def echo(request):
    return request.messages[-1]["content"]


async def echo_later(request):
    return echo(request)


@pytest.mark.parametrize("function", [echo, echo_later])
async def test_a_function_gives_every_reply_and_the_latest_requests_are_kept(function):
    model = ScriptedModel(function)
    texts = [str(i) for i in range(MAX_RECORDED_REQUESTS + 5)]
    assert [(await hear(model, user(text))).text for text in texts] == texts
    assert [echo(request) for request in model.requests] == texts[5:]


async def test_a_step_of_another_type_is_named():
    with pytest.raises(TypeError, match="not dict"):
        await hear(ScriptedModel({"text": "Hi"}))
