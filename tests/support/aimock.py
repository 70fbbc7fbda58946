"""aimock, a mock of the OpenAI, Anthropic and Gemini APIs, on a free loopback port."""

import json
import subprocess
import urllib.request

from tests.support.clients import JS, require_node

_PROGRAM = """
import { LLMock } from "@copilotkit/aimock";
const mock = new LLMock({ host: "127.0.0.1", port: 0, strict: true });
mock.addFixturesFromJSON(process.argv[1]);
console.log(await mock.start());
process.stdin.on("end", () => process.exit()).resume();
"""


class AIMock:
    """`with AIMock(fixtures) as mock: OpenAIChat("m", base_url=mock.url + "/v1")`. Skips where there is no Node."""

    def __init__(self, fixtures):
        require_node()
        self._command = ["node", "--input-type=module", "-e", _PROGRAM, json.dumps(fixtures)]

    def __enter__(self):
        self._process = subprocess.Popen(
            self._command, cwd=JS, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.url = self._process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), "aimock did not start"
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()

    def requests(self):
        """What the mock was sent, oldest first. It rewrites every API's body in chat-completions form."""
        with urllib.request.urlopen(f"{self.url}/__aimock/journal") as response:
            return [entry["body"] for entry in json.load(response)]
