"""Installs the project into a new environment, with no registry."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.serving import ROOT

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


def lend_dependencies(site):
    """Link in what the package declares, and nothing else of this environment, so that no registry is needed."""
    wanted, seen = (
        [Requirement(line) for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]],
        set(),
    )
    for requirement in wanted:
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = distribution(requirement.name)
        if found.name not in seen:
            seen.add(found.name)
            wanted += map(Requirement, found.requires or ())
            for file in found.files:
                if ".." not in file.parts and not (site / file).exists():
                    (site / file).parent.mkdir(parents=True, exist_ok=True)
                    (site / file).symlink_to(file.locate())


def install(package, folder):
    """A new environment with only the package and its dependencies. Returns its `agui` command."""
    home = folder / "venv"
    venv.create(home, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    lend_dependencies(site)
    project, python = copy_of_the_project(folder / "project"), home / "bin/python"
    built = package(project)
    # pip itself is not in the new environment, nor is the tool that builds a git URL.
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder / "wheels", built], check=True)
    subprocess.run(
        [*PIP, "--python", python, "install", "--no-index", "--no-compile", *(folder / "wheels").iterdir()], check=True
    )
    shutil.rmtree(project)

    where = "import agui, agui_server; print(agui.__file__, agui_server.__file__)"
    assert all(Path(file).is_relative_to(site) for file in subprocess.getoutput(f"{python} -Ic '{where}'").split())
    assert subprocess.run([python, "-Ic", "import openai"], capture_output=True).returncode
    return home / "bin/agui"
