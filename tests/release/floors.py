"""Prints the oldest version of each dependency that pyproject.toml allows, as constraints for pip."""

import re
import tomllib
from pathlib import Path


def floors():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    found = {}
    for requirement in (
        project["dependencies"]
        + project["optional-dependencies"]["postgres"]
        + project["optional-dependencies"]["redis"]
    ):
        if not (floor := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
            raise ValueError(f"{requirement} must start with its floor, as name>=version")
        found[floor[1]] = floor[2]
    return found


if __name__ == "__main__":
    print("\n".join(f"{name}=={version}" for name, version in floors().items()))
