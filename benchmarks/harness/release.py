"""The first release's code, out of git."""

import io
import os
import subprocess
import tarfile
from functools import cache

from benchmarks.harness.processes import ROOT

COMMIT = "f87fb7b"


@cache
def released_path() -> str:
    folder = ROOT / ".cache" / "bench-release"
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT, "agui", "server"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return os.pathsep.join([str(folder), str(folder / "server")])
