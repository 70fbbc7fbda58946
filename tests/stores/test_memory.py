import asyncio
import tracemalloc

from agui.stores import Entry, MemoryStore


async def test_expired_and_renewed_entries_do_not_pile_up():
    store = MemoryStore()

    async def churn(numbers):
        for i in numbers:
            await store.write({f"k{i}": Entry(bytes(100), 0), "lease": Entry(b"", 600)})
            await store.append(f"log{i}", 1, bytes(100), 0)
            await store.index(f"index{i}", "member", 0)
            await store.read(f"log{i}", 1, wait=1e-9)

    tracemalloc.start()
    try:
        await churn(range(5000))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 100_000


async def test_a_reader_is_woken_from_another_threads_loop():
    store = MemoryStore()
    reader = asyncio.create_task(store.read("log", 0, wait=600))
    await asyncio.sleep(0)
    await asyncio.to_thread(asyncio.run, store.append("log", 1, b"x", 60))
    assert await reader == [(1, b"x")]
