"""The real frameworks and one real server in front of them all, shared by the session; and a scripted upstream."""

import json

import pytest

from tests.proxy.lab import Lab
from tests.proxy.launch import APPS, ROUTES, Peers
from tests.proxy.mock_model import MockModel
from tests.proxy.scripted import Scripted
from tests.support.serving import serving

APP = """
import json, os, sys

from agui import Agent
from agui.models import ScriptedModel
from agui.proxy import Remote

sys.path.insert(0, os.environ["APPS"])
import langgraph_app, openai_agents_app, pydantic_app

pydantic_app.agent.name = "pydantic-local"
langgraph_app.graph.name = "langgraph-local"
openai_agents_app.agent.name = "openai-agents-local"
pydantic, graph, openai = pydantic_app.agent, langgraph_app.graph, openai_agents_app.agent
native = Agent("native", model=ScriptedModel(lambda request: "Hello from here."))
for name, url in json.loads(os.environ["UPSTREAMS"]).items():
    # Microsoft fails, without saying why, when a client declares one of its tools.
    server_tools = ["issue_refund"] if name == "microsoft" else []
    globals()[name.replace("-", "_") + "_remote"] = Remote(url, name=name, server_tools=server_tools)
"""


@pytest.fixture(scope="session")
def running_peers(tmp_path_factory):
    with Peers(tmp_path_factory.mktemp("peers")) as peers:
        peers.start(*ROUTES)
        yield peers


@pytest.fixture
def peers(running_peers):
    running_peers.refunds()
    return running_peers


@pytest.fixture(scope="session")
def proxy(running_peers):
    upstreams = {name: running_peers.url(name) for name in ROUTES}
    names = ["pydantic", "graph", "openai", "native", *(name.replace("-", "_") + "_remote" for name in ROUTES)]
    env = running_peers.environment | {
        "APPS": APPS,
        "UPSTREAMS": json.dumps(upstreams),
        "AGUI_API_KEYS": "ann:key-of-ann,bob:key-of-bob",
    }
    with serving(*(f"app.py:{name}" for name in names), source=APP, env=env, folder=running_peers.folder) as served:
        yield served


@pytest.fixture
async def upstream():
    scripted = Scripted()
    await scripted.start()
    yield scripted
    await scripted.stop()


@pytest.fixture(scope="session")
def strict_peers(tmp_path_factory):
    with (
        MockModel() as model,
        Peers(tmp_path_factory.mktemp("strict"), model.origin) as peers,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.syspath_prepend(APPS)
        for name, value in peers.environment.items():
            patch.setenv(name, value)
        yield model, peers
        model.shutdown()


@pytest.fixture
async def lab(strict_peers, upstream):
    async with Lab(*strict_peers, upstream) as lab:
        lab.refunds()
        yield lab
