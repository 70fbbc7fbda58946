"""A race's samples as bar charts, in one SVG."""

from collections.abc import Iterator
from statistics import median

from benchmarks.race import Samples
from benchmarks.report import LABELS, figure

_PANELS = {
    "paced_us": "Paced streams: CPU µs a delta",
    "approval_2000_ms": "Pause and resume, 2,000 messages: CPU ms",
    "stream_kb": "Memory for an open stream: KB",
    "startup_s": "Start to first answer: CPU s",
}
_SHOWN = ("floor", "agui", "fastapi", "tanstack", "pydantic-ai", "langgraph")
_COLOURS = {"agui": "#0969da", "floor": "#d1d9e0"}
_WIDTH, _HEIGHT, _ROW = 430, 200, 24
_LABEL, _BAR = 130, 240


def chart(samples: Samples) -> str:
    panels = []
    for at, (metric, title) in enumerate(_PANELS.items()):
        place = f"translate({at % 2 * _WIDTH} {at // 2 * _HEIGHT})"
        panels += [f'<g transform="{place}">\n', *_panel(title, samples[metric]), "</g>\n"]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {2 * _WIDTH} {2 * _HEIGHT}" role="img" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">\n'
        "<title>What agui and its peers cost to run. Shorter is better.</title>\n"
        f'<rect width="100%" height="100%" fill="#fff"/>\n{"".join(panels)}</svg>\n'
    )


def _panel(title: str, by_name: dict[str, list[float]]) -> Iterator[str]:
    values = {name: median(by_name[name]) for name in _SHOWN if name in by_name}
    yield f'<text x="16" y="28" font-weight="600" font-size="14">{title}</text>\n'
    for row, (name, value) in enumerate(values.items()):
        top, length = 42 + row * _ROW, _BAR * value / max(values.values())
        yield f'<text x="{_LABEL - 8}" y="{top + 13}" text-anchor="end">{LABELS[name]}</text>'
        yield f'<rect x="{_LABEL}" y="{top}" width="{length:.1f}" height="17" fill="{_COLOURS.get(name, "#818b98")}"/>'
        yield f'<text x="{_LABEL + length + 6:.1f}" y="{top + 13}">{figure(value)}</text>\n'
