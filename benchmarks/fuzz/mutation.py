"""Turns good input into input that is nearly good."""

import json
from random import Random
from typing import Any

_VALUES: list[Any] = [
    *(None, True, False, 0, -1, 0.5, 1e308, 2**63, -(10**30), [], {}, [None], [[]], [{}], {"type": None}, {"": {}}),
    *("", " ", "\ud800", "\x00", "\u2028", "\r\n\r\ndata: x", "x" * 2000, "{}", "[", "null", "<think>", "</think>"),
    *("user", "assistant", "tool", "activity", "reasoning", "text", "binary", "resolved", "cancelled", "sub_1"),
]
_BYTES = [
    *(b"\n", b"\r", b"\n\n", b"\r\n", b"data:", b"data: ", b":", b" ", b"id: 1\n", b"event: error\n", b"[DONE]"),
    *(b"\xef\xbb\xbf", b"\xff", b"\x00", b"\\ud83d", b"\\", b'"', b",", b"{", b"}", b"[" * 300, b"9" * 30, b"NaN"),
]


def mutated_value(rng: Random, value: Any) -> Any:
    """A copy with a few of its parts dropped, repeated, swapped for another part, or made odd."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        root = json.loads(json.dumps([value]))
        slots, pending = [], [root]
        while pending:
            parent = pending.pop()
            keys = list(parent) if isinstance(parent, dict) else list(range(len(parent)))
            slots += [(parent, key) for key in keys]
            pending += [parent[key] for key in keys if isinstance(parent[key], dict | list)]
        (parent, key), (donor, donated), change = rng.choice(slots[1:] or slots), rng.choice(slots), rng.randrange(6)
        if change == 0 and parent is not root:
            del parent[key]
        elif change == 1 and isinstance(parent, list):
            parent.insert(rng.randrange(len(parent)), parent[key])
        elif change == 2:
            name = donated if isinstance(parent, dict) and isinstance(donated, str) else key
            parent[name] = json.loads(json.dumps(donor[donated]))
        elif change == 3:
            alike = [other[name] for other, name in slots if name == key and not isinstance(other[name], dict | list)]
            parent[key] = rng.choice(alike or _VALUES)
        else:
            parent[key] = rng.choice(_VALUES)
        value = root[0]
    return value


def mutated_bytes(rng: Random, data: bytes) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.randint(0, len(data))
        end = rng.choice([start, start + 1, start + 10, rng.randint(start, len(data))])
        data = (
            data[:start] + rng.choice([b"", rng.randbytes(1), data[start:end] * 2, *rng.sample(_BYTES, 3)]) + data[end:]
        )
    return data


def cut_up(rng: Random, data: bytes) -> list[bytes]:
    cuts = sorted(rng.randint(0, len(data)) for _ in range(rng.choice([0, 1, 5, 40])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]
