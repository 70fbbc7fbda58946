"""What the frozen samples hold."""

from pathlib import Path

from agui.stores import Entry

SAMPLES = Path(__file__).parent / "samples"


async def write_sample(store):
    await store.write({"claim": Entry(b"held", 600)})
    await store.append("run", 7, b"event", 600)
    await store.index("inbox", "pause", 600)


async def assert_holds_sample(store):
    assert await store.get(["claim"]) == [b"held"]
    assert await store.read("run", 0) == [(7, b"event")]
    assert await store.members("inbox") == ["pause"]
    assert not await store.write({"claim": Entry(b"mine", 600)}, expect={"claim": None})
