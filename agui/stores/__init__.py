"""Where claims, results and durable runs are kept."""

from agui.stores.base import Entry, Store, StoreError
from agui.stores.memory import MemoryStore
from agui.stores.postgres import PostgresStore
from agui.stores.redis import RedisStore
from agui.stores.sqlite import SQLiteStore
from agui.stores.urls import open_store

__all__ = ["Entry", "MemoryStore", "PostgresStore", "RedisStore", "SQLiteStore", "Store", "StoreError", "open_store"]
