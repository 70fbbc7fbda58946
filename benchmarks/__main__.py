"""Runs the benchmark, and prints its tables."""

import argparse

import uvloop

from benchmarks.contestants import CONTESTANTS
from benchmarks.publishing import publish
from benchmarks.race import WORKLOADS, race
from benchmarks.report import report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure agui beside its peers.")
    for flag, names in (("--work", list(WORKLOADS)), ("--servers", list(CONTESTANTS))):
        parser.add_argument(flag, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--rounds", type=int, help="in place of each workload's own number")
    parser.add_argument("--publish", action="store_true", help="rewrite results.json, and the docs' tables and chart")
    args = parser.parse_args()
    if args.publish and (len(args.work) < len(WORKLOADS) or len(args.servers) < len(CONTESTANTS)):
        parser.error("--publish needs all the work and all the servers")
    samples = uvloop.run(race(args.work, args.servers, args.rounds))
    print(report(samples))
    if args.publish:
        publish(samples)


if __name__ == "__main__":
    main()
