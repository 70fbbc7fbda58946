"""The code in docs/clients.md: the Node example runs as printed, and the React code is that of the tested pages."""

import re
import subprocess

from tests.support.clients import JS, require_node
from tests.support.serving import ROOT, serving

TEXT = (ROOT / "docs" / "clients.md").read_text()
(_, NODE_EXAMPLE), *EXCERPTS = re.findall(r"```[jt]sx? ?(\S*)\n(.*?)```", TEXT, re.DOTALL)


def test_the_http_agent_example():
    require_node()
    node = ["node", "--import", (JS / "clients" / "sandbox.mjs").as_uri(), "--input-type=module"]
    with serving() as demo:
        source = NODE_EXAMPLE.replace("http://127.0.0.1:8000", demo.url)
        run = subprocess.run(node, input=source, cwd=JS, capture_output=True, text=True, check=True)
    assert run.stderr == ""
    assert "refunded" in run.stdout.lower()


def test_the_react_code_is_the_example_pages():
    assert {name for name, _ in EXCERPTS} == {"TanStack.jsx", "CopilotKit.jsx", "AssistantUi.jsx", "AiSdk.jsx"}
    for name, code in EXCERPTS:
        assert code in (ROOT / "examples/front-ends/src" / name).read_text()
