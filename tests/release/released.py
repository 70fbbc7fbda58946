"""The released code itself, taken from git, for child processes to run on this environment's dependencies."""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from functools import cache

import pytest

from tests.support.serving import ROOT

COMMIT = "f87fb7b"


@cache
def released_path():
    """A PYTHONPATH on which `agui` and `agui_server` are the release's."""
    folder = ROOT / ".cache" / f"release-{COMMIT}"
    if not folder.exists():
        command = ("git", "-C", ROOT, "archive", COMMIT, "agui", "server")
        archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
        if not archive:
            pytest.skip(f"needs git, and a clone that holds commit {COMMIT}")
        folder.parent.mkdir(exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
            tarfile.open(fileobj=io.BytesIO(archive)) as tar,
        ):
            tar.extractall(f"{scratch}/code", filter="data")
            with suppress(OSError):  # Another test process was quicker.
                os.rename(f"{scratch}/code", folder)
    return os.pathsep.join([str(folder), str(folder / "server")])
