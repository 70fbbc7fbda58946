"""Vite and React, from the packages of the front ends' example."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.serving import ROOT, wait_until

FRONT_ENDS = ROOT / "examples/front-ends"
VITE = ["node", FRONT_ENDS / "node_modules/vite/bin/vite.js"]


def packages():
    if not shutil.which("npm"):
        pytest.skip("needs Node and npm")
    if not (FRONT_ENDS / "node_modules/.package-lock.json").exists():
        subprocess.run(["npm", "ci"], cwd=FRONT_ENDS, check=True)
    return FRONT_ENDS / "node_modules"


@contextmanager
def vite(*arguments, folder, env=None):
    """Runs Vite on a free port, and gives its address."""
    command = [*VITE, *arguments, "--host", "127.0.0.1", "--port=0"]
    env = os.environ | {"NO_COLOR": "1"} | (env or {})
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=log) as process,
    ):
        try:
            yield wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+", Path(log.name).read_text()), "Vite")[0]
        finally:
            process.kill()
