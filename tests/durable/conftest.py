import pytest

from tests.durable.people import durable
from tests.server.conftest import own_folder_and_no_settings  # noqa: F401


@pytest.fixture
async def world():
    async with durable() as running:
        yield running
