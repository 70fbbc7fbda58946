import pytest

from tests.support.clients import CLIENTS, require_node

pytest.register_assert_rewrite("tests.clients.stage")

from tests.clients.stage import serve_desk  # noqa: E402


@pytest.fixture(params=CLIENTS)
def client(request):
    require_node()
    return request.param


@pytest.fixture(scope="session")
def desk():
    """Shared, so never restart it."""
    require_node()
    with serve_desk() as served:
        yield served


@pytest.fixture
def chat(desk, client):
    with desk.chat(client) as opened:
        yield opened


@pytest.fixture
def own_desk(client):
    """A server to restart. It comes back with an empty store, as a fresh replica."""
    with serve_desk(AGUI_STORE="memory://") as served:
        yield served
