"""The server of `agui serve --scenarios`."""

from starlette.responses import Response

from agui.conformance import scenarios
from agui.interrupts.refusal import RunFailure
from agui.protocol.wire import RunInput
from agui.runtime.run import Caller, Run
from agui.runtime.source import Ending, Source
from agui_server.app import Server


class _Listed(Source):
    """Gives a fixed stream its place among the agents."""

    def __init__(self, name: str, description: str) -> None:
        self.name = name
        self.description = description

    async def run(self, run: Run) -> Ending:
        raise RunFailure("This scenario is a fixed stream, which only a POST to its URL returns")


class ScenarioServer(Server):
    """Sends fixed streams byte for byte, past the stream guard, which would mend or stop the faulty ones."""

    def __init__(self) -> None:
        self._fixed = scenarios.streams()
        listed = [_Listed(stream.name, stream.description) for stream in self._fixed.values()]
        super().__init__(*scenarios.agents(), *listed)

    def _stream(self, source: Source, run_input: RunInput, caller: Caller, headers: dict[str, str]) -> Response:
        if source.name not in self._fixed:
            return super()._stream(source, run_input, caller, headers)
        body = self._fixed[source.name].render(run_input)
        return Response(body, media_type="text/event-stream", headers={"Cache-Control": "no-store, no-transform"})
