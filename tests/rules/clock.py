"""An event loop on which waiting takes no time, so that leases and deadlines cost nothing to test."""

import asyncio
import selectors
import time


class Clock(selectors.SelectSelector):
    """Where a loop would sleep until its next timer, this moves the time there."""

    EPOCH = 1_800_000_000

    def __init__(self):
        super().__init__()
        self.elapsed = 0.0
        self.loop = asyncio.SelectorEventLoop(self)
        self.loop.time = self.now
        self.loop.run_in_executor = self._run_here

    def now(self):
        self.elapsed += 2e-6  # No two things happen in the same microsecond.
        return self.elapsed

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and none for a timer"
        self.elapsed += timeout
        return []

    def run(self, coroutine):
        """The `time` module follows this clock only meanwhile, since pytest and Hypothesis read it too."""
        real = time.time, time.monotonic
        time.time, time.monotonic = lambda: self.EPOCH + self.now(), self.now
        try:
            return self.loop.run_until_complete(coroutine)
        finally:
            time.time, time.monotonic = real

    def stop(self):
        async def cancel_all():
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=60)
            await self.loop.shutdown_asyncgens()

        self.loop.set_exception_handler(lambda loop, context: None)
        self.run(cancel_all())
        self.loop.close()

    def _run_here(self, executor, function, *args):
        """The clock would run on while a thread worked."""

        async def call():
            return function(*args)

        return self.loop.create_task(call())
