"""A released name is never removed, and a new one is added on purpose."""

from importlib import import_module
from pathlib import Path

PUBLIC = [
    "agui",
    "agui.client",
    "agui.conformance",
    "agui.executor",
    "agui.interrupts",
    "agui.models",
    "agui.protocol",
    "agui.proxy",
    "agui.stores",
    "agui.testing",
    "agui_server",
]


def exported():
    modules = map(import_module, PUBLIC)
    return [
        f"{module.__name__}.{name}" for module in modules for name in sorted(module.__all__) if hasattr(module, name)
    ]


def test_the_public_names_are_the_listed_ones():
    assert exported() == (Path(__file__).parent / "public-names.txt").read_text().split()
