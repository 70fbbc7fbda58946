"""Starts the real frameworks, each serving the same support desk on a mock model.

    with Peers(tmp_path) as peers:
        peers.url("langgraph")      # started on first use; skips the test where that is not possible
        peers.refunds()             # what really ran since the last look

The model's script is peers/fixtures.json: "hello", "look up", "refund", "refund both", "check and refund", "ask".
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
APPS = ROOT / "tests/proxy/peers"
JS = ROOT / "tests/js"

ROUTES = {
    "pydantic": ("pydantic", "/"),
    "pydantic-store": ("pydantic", "/store"),
    "langgraph": ("langgraph", "/"),
    "langgraph-outcome": ("langgraph", "/outcome"),
    "langgraph-quiet": ("langgraph", "/quiet"),
    "langgraph-per-call": ("langgraph", "/per-call"),
    "langgraph-tool": ("langgraph", "/tool"),
    "langgraph-unstreamed": ("langgraph", "/unstreamed"),
    "langgraph-frontend": ("langgraph", "/frontend"),
    "langgraph-subgraph": ("langgraph", "/subgraph"),
    "langgraph-router": ("langgraph", "/router"),
    "langgraph-counting": ("langgraph", "/counting"),
    "microsoft-workflow": ("microsoft", "/workflow"),
    "microsoft": ("microsoft", "/"),
    "tanstack": ("tanstack", "/"),
}


def node():
    if not shutil.which("node") or not (JS / "node_modules/@copilotkit/aimock").is_dir():
        pytest.skip("needs Node, and `npm ci` in tests/js")
    return "node"


def microsoft_python():
    """The interpreter of an environment with the pinned requirements, which is made on first use."""
    requirements = APPS / "microsoft-requirements.txt"
    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    home = ROOT / ".cache" / f"microsoft-{digest}"
    home.mkdir(parents=True, exist_ok=True)
    python = home / "bin/python"
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            install = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "-r", requirements]
            done = subprocess.run(install, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"could not install Microsoft Agent Framework: {done.stderr[-300:]}")
            (home / "ready").touch()
    return python


def command(program):
    if program == "model":
        return [node(), JS / "peers/model.mjs", APPS / "fixtures.json"]
    if program == "tanstack":
        return [node(), JS / "peers/tanstack.mjs"]
    return [microsoft_python() if program == "microsoft" else sys.executable, APPS / f"{program}_app.py"]


class Peers:
    def __init__(self, folder, model=None):
        """`model` is the origin of a model to use in place of aimock."""
        self.folder = Path(folder)
        self.ledger = self.folder / "ledger.jsonl"
        self.ledger.touch()
        self._processes = {}
        self._origins = {"model": model} if model else {}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._processes.values():
            process.kill()
            process.communicate()

    def url(self, peer):
        program, path = ROUTES[peer]
        return self._origin(program) + path

    def start(self, *peers):
        """Start several side by side, without waiting for them."""
        for peer in peers:
            self._spawn(ROUTES[peer][0])

    @property
    def environment(self):
        """What a process needs to import the apps in peers/."""
        return {"MODEL_URL": self._origin("model") + "/v1", "LEDGER": str(self.ledger)}

    def refunds(self):
        lines = self.ledger.read_text().splitlines()
        self.ledger.write_text("")
        return [tuple(json.loads(line)) for line in lines]

    def last_model_request(self):
        with urllib.request.urlopen(self._origin("model") + "/__aimock/journal") as response:
            return json.load(response)[-1]["body"]

    def _spawn(self, program):
        if program not in self._processes:
            environment = os.environ | ({} if program == "model" else self.environment)
            with open(self.folder / f"{program}.log", "w") as log:
                self._processes[program] = subprocess.Popen(
                    command(program), env=environment, stdout=subprocess.PIPE, stderr=log, text=True
                )
        return self._processes[program]

    def _origin(self, program):
        if program not in self._origins:
            line = self._spawn(program).stdout.readline().strip()
            assert line.startswith("http://"), f"{program}: {line}\n{(self.folder / f'{program}.log').read_text()}"
            self._origins[program] = line
        return self._origins[program]
