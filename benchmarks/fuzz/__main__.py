"""Runs each fuzzer for a bounded time."""

import argparse
import time
from collections.abc import Iterable, Iterator
from random import Random

import uvloop

from benchmarks.fuzz.targets import TARGETS
from benchmarks.stress.rig import rigged


async def fuzz(name: str, seeds: Iterable[int]) -> int:
    """Try the input of each seed, and return how many there were."""
    target, tried = TARGETS[name], 0
    async with rigged({"AGUI_DURABLE": str(int(target.durable))}, proxy=target.proxy) as rig:
        for seed in seeds:
            try:
                await target.attempt(Random(seed), rig)
            except Exception as fault:
                fault.add_note(f"To repeat it: python -m benchmarks.fuzz --only {name} --seed {seed}")
                raise
            tried += 1
    return tried


def _seeds_for(seconds: float, seed: int) -> Iterator[int]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield seed
        seed += 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description="Fuzz the server's parsers.")
    parser.add_argument(
        "--only", nargs="+", choices=TARGETS, default=list(TARGETS), metavar="NAME", help=", ".join(TARGETS)
    )
    parser.add_argument("--seconds", type=float, default=30, help="for each fuzzer (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first input (%(default)s)")
    args = parser.parse_args()
    for name in args.only:
        tried = uvloop.run(fuzz(name, _seeds_for(args.seconds, args.seed)))
        print(f"ok      {name}: {tried:,} inputs", flush=True)


if __name__ == "__main__":
    main()
