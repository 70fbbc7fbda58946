"""Restarts the server when a Python file of the project changes."""

import os
from collections.abc import Iterator
from pathlib import Path

from uvicorn.supervisors.statreload import StatReload


class Reloader(StatReload):
    """Polls, as uvicorn does without watchfiles, but stays out of virtual environments and node_modules."""

    def iter_py_files(self) -> Iterator[Path]:
        for root in self.config.reload_dirs:
            for folder, children, files in os.walk(root):
                children[:] = [child for child in children if not _is_foreign(Path(folder, child))]
                yield from (Path(folder, name) for name in files if name.endswith(".py"))


def _is_foreign(folder: Path) -> bool:
    skipped = folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__", "site-packages")
    return skipped or (folder / "pyvenv.cfg").exists()
