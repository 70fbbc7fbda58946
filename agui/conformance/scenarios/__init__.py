"""Named scenarios for testing a client: what `agui serve --scenarios` serves."""

from agui.agent.agent import Agent
from agui.conformance.scenarios import families, faults
from agui.conformance.scenarios.canned import CannedStream
from agui.conformance.scenarios.pausing import conversations

__all__ = ["CannedStream", "agents", "streams"]


def streams() -> dict[str, CannedStream]:
    """The fixed streams, by name. They are sent byte for byte: the stream guard would mend the faulty ones."""
    return {stream.name: stream for stream in (*families.STREAMS, *faults.STREAMS)}


def agents() -> list[Agent]:
    """The scenarios that pause, to be served like any agent."""
    return [conversation.agent for conversation in conversations()]
