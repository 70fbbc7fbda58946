"""Turns whatever a user hands over into named sources."""

from collections.abc import Callable, Iterable

from agui._servable import source_of
from agui.runtime.source import Source
from agui_server.errors import SetupError

Recognise = Callable[[object, str | None], Source | None]


def as_source(candidate: object, name: str | None = None, recognise: Recognise = source_of) -> Source:
    try:
        source = recognise(candidate, name)
    except (ImportError, TypeError, ValueError) as error:
        raise SetupError(f"Cannot serve {name or 'an agent'}: {error}") from error
    if source is None:
        raise SetupError(
            f"Cannot serve {name or 'an object'} of type {type(candidate).__name__}. Pass an Agent, an async generator "
            "function, or an agent of Pydantic AI, LangGraph (a compiled graph) or the OpenAI Agents SDK."
        )
    return source


def check_stateless(sources: Iterable[Source]) -> None:
    """Without durable mode there is no inbox for a second person, and no way to list or revoke a grant."""
    for source in sources:
        for policy in source.policies():
            if setting := "count" if policy.counts else "remember" if policy.remember else None:
                raise SetupError(
                    f"The tool {policy.tool} of {source.name} has Approval({setting}=...), which needs durable mode. "
                    "Set AGUI_DURABLE=1, or pass durable=True."
                )


def by_name(agents: Iterable[object]) -> dict[str, Source]:
    sources: dict[str, Source] = {}
    for source in map(as_source, agents):
        name = getattr(source, "name", None)
        if not isinstance(name, str) or not name.strip(".") or "/" in name or not name.isprintable():
            raise SetupError(f"An agent's name is one part of a URL's path, so it cannot be {name!r}")
        if name in sources:
            raise SetupError(f"Two agents are named {name!r}; each needs its own name, as that is its URL")
        sources[name] = source
    if not sources:
        raise SetupError("A server needs at least one agent")
    return sources
