"""Token counts, as OpenAI's two APIs and their imitators give them."""

from agui.models.base import Usage


def read_usage(usage: object, read_name: str, written_name: str) -> Usage:
    read, written, total = (_count(usage, f"{name}_tokens") for name in (read_name, written_name, "total"))
    if read is not None and written is not None and total is not None:
        written = max(written, total - read)  # Gemini and xAI count reasoning only in the total.
    cached = _count(usage, f"{read_name}_tokens_details", "cached_tokens")
    cached = _count(usage, "prompt_cache_hit_tokens") if cached is None else cached
    stored = _count(usage, f"{read_name}_tokens_details", "cache_write_tokens")
    reasoning = _count(usage, f"{written_name}_tokens_details", "reasoning_tokens")
    # In AG-UI a count includes its parts, whatever the provider meant.
    return Usage(
        input_tokens=None if read is None else max(read, (cached or 0) + (stored or 0)),
        output_tokens=None if written is None else max(written, reasoning or 0),
        reasoning_tokens=reasoning,
        cached_input_tokens=cached,
        cache_write_input_tokens=stored,
    )


def _count(counts: object, *path: str) -> int | None:
    for name in path:
        counts = counts.get(name) if isinstance(counts, dict) else None
    return counts if type(counts) is int and 0 <= counts < 2**53 else None
