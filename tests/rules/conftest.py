from contextlib import ExitStack

import pytest

from tests.rules.world import World


@pytest.fixture(params=["standard", "tanstack"])
def dialect(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["stateless", "durable"])
def durable(request):
    return request.param


@pytest.fixture
def new_world(dialect):
    with ExitStack() as worlds:
        yield lambda **options: worlds.enter_context(World(dialect=dialect, **options))
