"""A race's samples as Markdown tables: the figures, and how they stand against the targets."""

from statistics import median
from typing import NamedTuple

from benchmarks.contestants import CONTESTANTS
from benchmarks.race import DIRECT, Samples

LABELS = {name: contestant.label for name, contestant in CONTESTANTS.items()} | {DIRECT: "No server"}

_TABLES = [
    {
        "paced_us": "Paced, µs a delta",
        "burst_us": "Burst, µs a delta",
        "delay_p50_ms": "Median delay, ms",
        "delay_p99_ms": "p99 delay, ms",
    },
    {
        "approval_10_ms": "Pause and resume, 10 messages, ms",
        "approval_2000_ms": "2,000 messages",
        "approval_20000_ms": "20,000 messages",
    },
    {"stream_kb": "KB an open stream", "base_mb": "MB at rest", "startup_s": "Start to first answer, s"},
    {"approvals_per_s": "Approvals a second"},
    {"short_run_ms": "A run that calls no tool, ms"},
]


class Target(NamedTuple):
    """A bound on the ratio of two figures, each of which is a metric and a contestant."""

    what: str
    over: tuple[str, str]
    under: tuple[str, str]
    bound: float
    at_most: bool


def _cheaper(work: str, metric: str, peer: str, times: float) -> Target:
    return Target(f"{work}: {LABELS[peer]} ÷ agui", (metric, peer), (metric, "agui"), times, at_most=False)


def _within(what: str, metric: str, name: str, other: str, times: float) -> Target:
    return Target(what, (metric, name), (metric, other), times, at_most=True)


TARGETS = [
    _within("Paced: agui ÷ floor", "paced_us", "agui", "floor", 1.4),
    _cheaper("Paced", "paced_us", "fastapi", 2.5),
    _cheaper("Paced", "paced_us", "tanstack", 3),
    _cheaper("Paced", "paced_us", "pydantic-ai", 5),
    _cheaper("Burst", "burst_us", "fastapi", 8),
    _cheaper("Burst", "burst_us", "pydantic-ai", 40),
    _within("Pause and resume, 10 messages: agui ÷ floor", "approval_10_ms", "agui", "floor", 4),
    _cheaper("Pause and resume, 10 messages", "approval_10_ms", "fastapi", 2),
    _within("Pause and resume, 10 messages: durable ÷ FastAPI by hand", "approval_10_ms", "durable", "fastapi", 1),
    _within("Pause and resume, 20,000 messages: durable ÷ agui", "approval_20000_ms", "durable", "agui", 2),
    Target(
        "Approvals a second on SQLite: agui ÷ 0.1.0",
        ("approvals_per_s", "sqlite"),
        ("approvals_per_s", "release-sqlite"),
        2,
        at_most=False,
    ),
    _cheaper("Pause and resume, 2,000 messages", "approval_2000_ms", "fastapi", 4),
    _cheaper("Pause and resume, 2,000 messages", "approval_2000_ms", "pydantic-ai", 20),
    _within("Memory for a stream: agui ÷ floor", "stream_kb", "agui", "floor", 2),
    _cheaper("Memory for a stream", "stream_kb", "fastapi", 1),
    _cheaper("Memory for a stream", "stream_kb", "pydantic-ai", 3),
    _cheaper("Start to first answer", "startup_s", "fastapi", 2),
    _cheaper("Start to first answer", "startup_s", "tanstack", 1),
    _within("Paced: Responses ÷ agui", "paced_us", "responses", "agui", 1.2),
    _within("Paced: CopilotKit's route ÷ agui", "paced_us", "copilotkit", "agui", 1.2),
    _within("Paced: AI SDK's route ÷ agui", "paced_us", "ai-sdk", "agui", 1.2),
    _within("Paced: proxy ÷ agui", "paced_us", "proxy", "agui", 1.1),
    _within("Paced: durable ÷ agui", "paced_us", "durable", "agui", 2),
    _within("200 tools: MCP ÷ own", "short_run_ms", "mcp-tools", "local-tools", 1.2),
    _within("Paced: agui ÷ 0.1.0", "paced_us", "agui", "release", 1),
    _within("Pause and resume, 10 messages: agui ÷ 0.1.0", "approval_10_ms", "agui", "release", 1),
    _within("Pause and resume, 2,000 messages: agui ÷ 0.1.0", "approval_2000_ms", "agui", "release", 1),
    _within("Burst: agui ÷ 0.1.0", "burst_us", "agui", "release", 1),
    _within("Memory for a stream: agui ÷ 0.1.0", "stream_kb", "agui", "release", 1),
    _within("Start without MCP: agui ÷ 0.1.0", "startup_s", "agui", "release", 1),
    Target(
        "Pause and resume: 20,000 messages ÷ 2,000",
        ("approval_20000_ms", "agui"),
        ("approval_2000_ms", "agui"),
        12,
        at_most=True,
    ),
]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def report(samples: Samples) -> str:
    tables = [_figures(samples, columns) for columns in _TABLES if columns.keys() & samples.keys()]
    return "\n\n".join([*tables, _targets(samples)])


def _figures(samples: Samples, columns: dict[str, str]) -> str:
    measured = [metric for metric in columns if metric in samples]
    rows = [
        [label, *(_cell(samples[metric].get(name, [])) for metric in measured)]
        for name, label in LABELS.items()
        if any(name in samples[metric] for metric in measured)
    ]
    return _table(["", *(columns[metric] for metric in measured)], rows)


def _cell(values: list[float]) -> str:
    spread = f" ({figure(min(values))}\N{EN DASH}{figure(max(values))})" if len(values) > 1 else ""
    return figure(median(values)) + spread if values else ""


def _targets(samples: Samples) -> str:
    rows = []
    for target in TARGETS:
        over, under = (samples.get(metric, {}).get(name) for metric, name in (target.over, target.under))
        if over and under:
            ratio = median(over) / median(under)
            met = ratio <= target.bound if target.at_most else ratio >= target.bound
            bound = f"{'at most' if target.at_most else 'at least'} {target.bound:g}"
            rows.append(
                [target.what, bound, f"{ratio:.2f}" if ratio < 10 else figure(ratio), "yes" if met else "**no**"]
            )
    return _table(["Ratio", "Target", "Measured", "Met"], rows)


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:]])
