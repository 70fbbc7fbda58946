"""The wire of the Vercel AI SDK's `useChat`.

It is not AG-UI, so its route also translates: `ai_sdk_requests` reads a request, and `ai_sdk_chunks` writes the reply.
What AG-UI needs back and a UI message has no field for rides under `agui` in each part's provider metadata.
"""

from collections.abc import Callable, Mapping, Sequence

from agui.dialects.wire import Presenter, Wire
from agui.interrupts.pause import Call, ClientSchemas, Pause, Prompt
from agui.protocol.wire import Event, Message

CARD_PREFIX = "agui_pause_"
"""Starts the id of a part that only carries a pause: one with no call, or one whose call's own part cannot."""
RESULT_PART = "data-agui-result"
"""A result that its call's part cannot hold: a denial's text, or that of a call in an earlier message."""
STATE_PART = "data-agui-state"


class _AsItIs(Presenter):
    def adapt(self, events: list[Event]) -> list[Event]:
        return events

    def before_pause(self, snapshot: Callable[[], list[Event]], *, in_subagent: bool) -> list[Event]:
        return []


class AiSdkWire(Wire):
    """The client runs a frontend call only once it is told that the call is its own, so none need be concealed."""

    name = "ai-sdk"

    def read(self, messages: list[Message]) -> list[Message]:
        return messages

    def is_made_up(self, stand_in: Mapping[str, object]) -> bool:
        return False

    def hand_over(self, calls: Sequence[Call], schemas: Mapping[str, ClientSchemas | None]) -> list[Pause]:
        return [Pause(kind="client-tool", prompt=Prompt(reason="agui:client_tool"), call=call) for call in calls]

    def presenter(self) -> Presenter:
        return _AsItIs()
