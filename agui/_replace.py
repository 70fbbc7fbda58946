"""`dataclasses.replace`, for the path of a resume. The standard one looks through a class's fields on every call."""

import dataclasses
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import replace as replace  # mypy checks the fields given to this one.
else:

    @cache
    def _fields(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return names, attrgetter(*names)

    def replace(record, /, **changes):
        names, values = _fields(type(record))
        return type(record)(**dict(zip(names, values(record), strict=True), **changes))
