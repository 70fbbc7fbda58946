"""The codes that this package gives its own errors. Others' are any text."""

from typing import Literal, NewType

ForeignCode = NewType("ForeignCode", str)
"""The own code of a generator, an upstream or an application's model."""

RefusalCode = Literal[
    "invalid-payload",
    "invalid-edited-args",
    "invalid-tool-output",
    "not-approver",
    "incomplete-batch",
    "unknown-interrupt",
    "expired",
    "stale",
    "conflict",
    "unanswered-interrupt",
    "store-unavailable",
    "tools-unavailable",
    "over-capacity",
    "shutting-down",
]
"""Why a resume ran nothing."""

ModelErrorCode = Literal[
    "model-error",
    "model-rate-limited",
    "model-out-of-credit",
    "model-timeout",
    "model-truncated",
    "model-filtered",
    "model-context-overflow",
]

UpstreamErrorCode = Literal[
    "upstream-unavailable",
    "upstream-timeout",
    "upstream-cut-off",
    "upstream-invalid-stream",
    "upstream-unknown-call",
    "upstream-error",
    "ungated-tool",
]

ErrorCode = Literal[
    RefusalCode,
    ModelErrorCode,
    UpstreamErrorCode,
    "outcome-unknown",
    "pause-too-large",
    "reply-too-large",
    "max-steps",
    "blocked",
    "too-many-retries",
    "hook-failed",
    "question-not-asked",
    "invalid-output",
    "invalid-state",
    "invalid-event",
    "run-failed",
    "run-lost",
    "run-abandoned",
    "run-too-large",
    "thread-too-large",
    "internal-error",
]
"""The `code` of a RUN_ERROR."""
