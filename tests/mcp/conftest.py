import pytest

from agui import Agent
from agui.stores import MemoryStore
from agui.testing import TestClient
from tests.mcp.rig import Till, obedient


@pytest.fixture(scope="session")
def running_till(tmp_path_factory):
    till = Till(tmp_path_factory.mktemp("till")).start()
    yield till
    till.stop()


@pytest.fixture
def till(running_till):
    """Shared, for tests that leave it running and as it was."""
    running_till.ledger.write_text("")
    running_till.ledger.with_name("go").unlink(missing_ok=True)
    return running_till


@pytest.fixture
def own_till(tmp_path):
    """Not started."""
    till = Till(tmp_path)
    yield till
    till.stop()


@pytest.fixture
async def desk():
    """Makes an agent and a chat with it. All are replicas of one service."""
    agents, store = [], MemoryStore()

    def desk(*tools, **options):
        agents.append(Agent("desk", obedient(), tools=tools))
        return TestClient(agents[-1], secret="s" * 40, store=store, **options), agents[-1]

    yield desk
    for agent in agents:
        await agent.close()
