"""Imports what `app.py:agent` or `package.module:agent` names."""

import importlib
import importlib.util
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from agui_server.app import Server
from agui_server.errors import SetupError
from agui_server.sources import Recognise, as_source


def target_file(target: str) -> Path | None:
    """The file that a target names, unless it names a module."""
    location = _split(target)[0]
    return Path(location).expanduser() if location.endswith(".py") or len(Path(location).parts) > 1 else None


def load_target(target: str, recognise: Recognise) -> list[Any]:
    """The sources, or the one `Server`, that a target names."""
    if "://" in target:
        raise SetupError("A target is app.py:agent or package.module:agent. To serve a URL, use: agui proxy URL")
    location, attribute = _split(target)
    module = _import(location, target_file(target))
    attribute = attribute or _default_attribute(module, location)
    found: object = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise SetupError(f"{location} has no {attribute!r}. {_suggestion(module, location)}")
        found = getattr(found, part)
    if isinstance(found, Server):
        return [found]
    agents = found if isinstance(found, list | tuple) else [found]
    return [as_source(agent, attribute.rpartition(".")[2], recognise) for agent in agents]


def _split(target: str) -> tuple[str, str]:
    location, colon, attribute = target.rpartition(":")
    is_drive = attribute.startswith(("\\", "/"))
    return (location, attribute) if colon and not is_drive else (target, "")


def _import(location: str, file: Path | None) -> ModuleType:
    if file is None and not all(location.split(".")):
        raise SetupError(f"A target is app.py:agent or package.module:agent, and {location!r} is no file or module")
    if file is not None and not file.is_file():
        raise SetupError(f"There is no file {file.absolute()}")
    for folder in (Path.cwd(), *([file.resolve().parent] if file else [])):
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(location) if file is None else _import_file(file.resolve())
    except SetupError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and not file and f"{location}.".startswith(f"{error.name}."):
            raise SetupError(f"There is no module {location!r} in {Path.cwd()} or among installed packages") from None
        raise SetupError(f"Importing {location} failed:\n\n{_own_traceback(error)}") from None


def _import_file(file: Path) -> ModuleType:
    name = file.stem
    while name in sys.modules:  # the file again, or another module of the same name
        if Path(getattr(sys.modules[name], "__file__", None) or "").resolve() == file:
            return sys.modules[name]
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise SetupError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _own_traceback(error: Exception) -> str:
    """The traceback without the frames of our importing."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if f.filename != __file__ and "importlib" not in f.filename]
    return "".join(report.format()).rstrip()


def _servable(module: ModuleType) -> list[str]:
    names = []
    for name, value in list(vars(module).items()):
        with suppress(SetupError):
            if not name.startswith("_") and (isinstance(value, Server) or as_source(value, name)):
                names.append(name)
    return names


def _default_attribute(module: ModuleType, location: str) -> str:
    names = _servable(module)
    # A Server holds the authentication, so it wins over the agents that it serves.
    servers = [name for name in names if isinstance(getattr(module, name), Server)]
    usual = [name for name in names if name == "agent"]
    for choice in (servers, usual, names):
        if len(choice) == 1:
            return choice[0]
        if choice:
            break
    raise SetupError(f"Say what to serve from {location}. {_suggestion(module, location)}")


def _suggestion(module: ModuleType, location: str) -> str:
    targets = [f"{location}:{name}" for name in _servable(module)]
    return f"Try {' or '.join(targets)}" if targets else "It defines no agent."
