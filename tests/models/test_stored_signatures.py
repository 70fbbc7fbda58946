"""Signatures live in histories and stored threads, so every later release reads them. Never edit the sample."""

import json
from pathlib import Path

from tests.models.provider import anthropic, capture, hear
from tests.models.responses import said, stream

SAMPLE = json.loads((Path(__file__).parent / "samples/signatures-1.json").read_text())


async def test_a_frozen_responses_reply_goes_back_as_it_was_given(provider):
    case = SAMPLE["responses1"]
    await hear(provider.responses(stream(said("Done."))), *case["messages"])
    assert provider.bodies[0]["input"] == case["sent"]


async def test_frozen_thinking_goes_back_through_the_bridge_with_its_context(provider):
    case = SAMPLE["bound1 around pai2"]
    provider.replies = [capture("anthropic")]
    await hear(anthropic(provider.url), *case["messages"])
    first, reply, _ = provider.bodies[0]["messages"]
    assert case["context"] in json.dumps(first)
    assert reply["content"] == case["reply"]
