"""Keeps the performance page's tables and chart the same as the stored results."""

import json
import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.chart import chart
from benchmarks.harness.processes import ROOT
from benchmarks.race import Samples
from benchmarks.report import report

RESULTS = ROOT / "benchmarks/results.json"
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/performance.svg"

_GENERATED = re.compile(r"(?<=<!-- results -->\n).*?(?=<!-- end of results -->)", re.DOTALL)
_PACKAGES = ("uvicorn", "uvloop", "aiohttp", "fastapi", "openai", "pydantic-ai-slim", "ag-ui-langgraph")


def publish(samples: Samples) -> None:
    results = {"setup": _describe_setup(), "samples": samples}
    on_one_line = re.sub(r"\[[^\]]*\]", lambda row: " ".join(row[0].split()), json.dumps(results, indent=2))
    RESULTS.write_text(on_one_line + "\n")
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(chart(samples))
    PAGE.write_text(page_with(results))


def page_with(results: dict[str, Any]) -> str:
    return _GENERATED.sub(lambda _: f"{report(results['samples'])}\n\n{results['setup']}\n", PAGE.read_text())


def _describe_setup() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    node = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    tanstack = json.loads((ROOT / "benchmarks/package.json").read_text())["dependencies"]["@tanstack/ai"]
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"Measured on {os.cpu_count()} cores of {model[1] if model else platform.machine()}, under Linux, "
        f"with Python {platform.python_version()} and Node {node}.\n{packages},\n@tanstack/ai {tanstack}."
    )
