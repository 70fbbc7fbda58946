"""Public names whose modules load when first used, so that a server starts without what it does not need."""

from collections.abc import Callable, Collection
from importlib import import_module


def on_demand(package: str, **homes: Collection[str]) -> Callable[[str], object]:
    """A package's `__getattr__`. `homes` has the names in each of its modules."""

    def find(name: str) -> object:
        for module, names in homes.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
