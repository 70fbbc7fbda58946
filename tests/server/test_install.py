"""A wheel and a git URL install and serve outside the checkout. Dependencies come from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.server.wire import ask, http, interrupts_of, run
from tests.support.serving import ROOT, serving

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


def copy_of_the_project(folder):
    for name in ("agui", "server"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(project):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", project / "dist", project], check=True)
    return next((project / "dist").glob("*.whl"))


def git_url(project):
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = (
        "git",
        "-C",
        project,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    )
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "All")):
        subprocess.run([*git, *arguments], check=True)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_serves_the_demo_and_the_playground(package, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # A folder named in a .pth file lends its packages, but not its own .pth files, so not the editable checkout.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    project = copy_of_the_project(tmp_path / "project")
    python = home / "bin/python"
    install = ("install", *OFFLINE, "--ignore-installed", "--no-compile", package(project))
    subprocess.run([python, *PIP[1:], *install], check=True)
    shutil.rmtree(project)

    where = "import agui, agui_server; print(agui.__file__, agui_server.__file__)"
    assert all(Path(file).is_relative_to(site) for file in subprocess.getoutput(f"{python} -Ic '{where}'").split())
    with serving(command=(home / "bin/agui", "serve"), env={"PYTHONPATH": None}) as served:
        assert len(interrupts_of(run(served.agent_url("demo"), ask("Refund order A1")))) == 1
        assert "<html" in http.get(served.url).text
