"""Runs the stress runs at full size."""

import argparse
import sys
from collections.abc import Callable, Coroutine
from functools import partial

import uvloop

from benchmarks.harness.processes import Failed
from benchmarks.stress import churn, crowds, limits, outages, stalls

RUNS: dict[str, Callable[[], Coroutine[None, None, str]]] = {
    "open-streams": crowds.open_streams,
    "paced-streams": crowds.paced_streams,
    "sigterm": crowds.sigterm,
    "stalled-readers": stalls.stalled_readers,
    "spinning-model": stalls.spinning_model,
    "silent-model": stalls.silent_model,
    "slow-bodies": stalls.slow_bodies,
    "endless-line": stalls.endless_line,
    "locked-file": outages.locked_file,
    "full-disk": outages.full_disk,
    "limits": limits.past_the_limits,
    "churn": churn.churn,
    "churn-durable": partial(churn.churn, 10_000, durable=True),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stress", description="Put the server under stress.")
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS), metavar="NAME", help=", ".join(RUNS))
    failures = 0
    for name in parser.parse_args().only:
        try:
            print(f"ok      {name}: {uvloop.run(RUNS[name]())}", flush=True)
        except (Failed, TimeoutError) as error:
            print(f"FAILED  {name}: {error!r}", flush=True)
            failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
