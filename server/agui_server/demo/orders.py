"""The demo's orders. They never change, so every visitor and every worker sees the same."""

from typing import NamedTuple


class Order(NamedTuple):
    item: str
    total: int
    status: str
    history: tuple[str, ...]


ORDERS = {
    "A1": Order("Desk lamp", 40, "delivered", ("Left the warehouse", "Delivered")),
    "B2": Order("Keyboard", 85, "delayed", ("Left the warehouse", "Sent to the wrong depot", "On its way again")),
    "C3": Order("Monitor stand", 60, "being packed", ("Ordered",)),
}
