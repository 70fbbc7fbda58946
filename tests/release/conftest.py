import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.release.pauses import paid
from tests.release.released import released_path
from tests.support.redis_server import RedisServer
from tests.support.serving import serving

APP = (Path(__file__).parent / "app.py").read_text()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Starts replicas of app.py, which share a ledger and an upstream."""
    ledger = tmp_path_factory.mktemp("shop") / "ledger"
    uvicorn = (sys.executable, "-m", "uvicorn")
    with serving("app:upstream", source=APP, env={"LEDGER": ledger}, command=uvicorn) as upstream:

        def serve(*, released=False, folder=None, source=APP, **env):
            env |= {"LEDGER": ledger, "UPSTREAM": upstream.url} | ({"PYTHONPATH": released_path()} if released else {})
            return serving("app.py:server", source=source, env=env, folder=folder)

        yield SimpleNamespace(serve=serve, paid=lambda tab: paid(ledger, tab.order))


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def settings(request, tmp_path_factory):
    """What replicas share."""
    with ExitStack() as stack:
        file = tmp_path_factory.mktemp("store") / "agui.db"
        store = stack.enter_context(RedisServer()).url if request.param == "redis" else f"sqlite:///{file}"
        yield {"AGUI_STORE": store, "AGUI_SECRET": "a key that both versions have with 32 characters or more"}
