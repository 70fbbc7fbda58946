"""Choosing a store from its URL."""

from agui.stores.base import Store
from agui.stores.memory import MemoryStore
from agui.stores.postgres import PostgresStore
from agui.stores.redis import RedisStore
from agui.stores.sqlite import SQLiteStore

_FORMS = (
    "sqlite:///relative/file, sqlite:////absolute/file, postgresql://user:password@host:port/database, "
    "redis://host:port/db, rediss://host:port/db, redis+sentinel://host:port,host:port/name or memory://"
)


def open_store(url: str) -> Store:
    """The store that a URL names. Nothing is opened until it is first used."""
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme == "memory":
        return MemoryStore()
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        return SQLiteStore(rest[1:])
    if scheme.partition("+")[0] in ("postgresql", "postgres"):  # SQLAlchemy's URLs name a driver after the plus.
        return PostgresStore(f"postgresql://{rest}")
    if scheme == "unix" or scheme.removesuffix("+sentinel") in ("redis", "rediss", "valkey", "valkeys"):
        return RedisStore(f"{scheme.replace('valkey', 'redis')}://{rest}")
    # The URL is not repeated: it may hold a password.
    raise ValueError(f"The store URL must be one of {_FORMS}")
