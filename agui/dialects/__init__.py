"""What differs between clients."""

from collections.abc import Mapping
from typing import Any

from agui.dialects.standard import Dialect
from agui.dialects.tanstack import TanStackDialect, is_tanstack

STANDARD = Dialect()
TANSTACK = TanStackDialect()


def choose_dialect(setting: str, headers: Mapping[str, str], request: Mapping[str, Any]) -> Dialect:
    """`setting` is `auto`, `standard` or `tanstack`; header names are in lower case."""
    if setting == "tanstack" or (setting == "auto" and is_tanstack(headers, request)):
        return TANSTACK
    return STANDARD
