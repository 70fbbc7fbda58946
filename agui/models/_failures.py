"""Model failures as a client is told of them. What the provider said goes only to the log."""

import logging

from agui.models.base import ModelError

logger = logging.getLogger("agui.models")

BAD_REQUEST = (400, 413, 415, 422)
_TRUNCATED = ("length", "max_tokens", "max_output_tokens", "context_window")
_FILTERED = ("content_filter", "sensitive", "safety", "recitation", "prohibited", "blocklist", "spii", "guardrail")
_FAILED = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
_STATUS_HINTS = {
    401: "; check the API key",
    403: "; check the API key and what it may use",
    404: "; check the model's name and the base URL",
}


def from_status(status: int) -> ModelError:
    if status == 429:
        return ModelError("The model's provider is limiting requests (HTTP 429)", code="model-rate-limited")
    return ModelError(f"The model's provider answered HTTP {status}{_STATUS_HINTS.get(status, '')}")


def from_finish_reason(reason: object) -> ModelError | None:
    """Gateways pass on their upstream's own word, in its own case, and sometimes behind a prefix."""
    said = str(reason).lower()
    if any(word in said for word in _TRUNCATED):
        return ModelError("The model's reply was cut off at its token limit", code="model-truncated")
    if any(word in said for word in _FILTERED):
        return ModelError("The provider's content filter stopped the reply", code="model-filtered")
    if any(word in said for word in _FAILED):
        return reported()
    return None


def reported() -> ModelError:
    return ModelError("The model's provider reported an error during the reply")


def cut_off() -> ModelError:
    return ModelError("The model's reply ended before it was complete")


def unreadable() -> ModelError:
    return ModelError("The model's provider sent a reply that could not be read")


def unreachable() -> ModelError:
    return ModelError("The model's provider could not be reached")


def timed_out() -> ModelError:
    return ModelError("The model's provider did not answer in time", code="model-timeout")
