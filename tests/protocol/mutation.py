"""Seeded, small changes to JSON values."""

import copy

ODD_VALUES = [None, True, 0, -1, 1.5, 2.0, 2**53, "", "x", "\ud800", "user", "binary", "success", "/~", [], [None], {}]


def places(value):
    """Every (container, key) in a value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate(rng, value):
    """A copy with one field or item removed, replaced, renamed or added."""
    value = copy.deepcopy(value)
    everywhere = list(places(value))
    container, key = rng.choice(everywhere)
    odd = copy.deepcopy(rng.choice(ODD_VALUES))
    change = rng.choice(["remove", "replace", "replace", "borrow", "rename", "add"])
    if change == "remove":
        del container[key]
    elif change == "borrow":
        source, source_key = rng.choice(everywhere)
        container[key] = copy.deepcopy(source[source_key])
    elif change == "replace" or isinstance(container, list):
        container[key] = odd
    elif change == "rename":
        container["".join(f"_{c.lower()}" if c.isupper() else c for c in key)] = container.pop(key)
    else:
        container[rng.choice(["extra", "subagentRunId", "timestamp", "metadata", "role", "name", "outcome"])] = odd
    return value
