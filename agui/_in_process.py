"""What the executor and the test kit share: running a source with no server around it."""

import secrets
from collections.abc import Sequence

from agui._servable import source_of
from agui.runtime.source import Source
from agui.runtime.task import Runner
from agui.stores import MemoryStore, Store, open_store


def local_runner(secret: str | Sequence[str] | None, store: Store | str | None) -> Runner:
    """Without a secret and a store, its pauses can be resumed by this runner only."""
    keys = [key.strip() for key in secret.split(",")] if isinstance(secret, str) else secret
    store = open_store(store) if isinstance(store, str) else store
    return Runner([secrets.token_urlsafe(32)] if keys is None else keys, store or MemoryStore())


def local_source(agent: object) -> Source:
    if (source := source_of(agent)) is None:
        raise TypeError(
            f"Expected an Agent, an async generator function or a framework's agent, not {type(agent).__name__}"
        )
    return source
