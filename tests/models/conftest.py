import pytest

from tests.models.provider import Provider


@pytest.fixture
async def provider(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    async with Provider() as provider:
        yield provider
