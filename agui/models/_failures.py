"""Model failures as a client is told of them. What the provider said goes only to the log, without secrets."""

import logging
import re
from collections.abc import Iterable

from agui.models.base import ModelError
from agui.protocol import codec
from agui.protocol.codes import ModelErrorCode
from agui.protocol.wire import JsonObject

logger = logging.getLogger("agui.models")

_MAX_LOGGED = 2000
_MIN_SECRET = 8
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")

_TRUNCATED = ("length", "max_tokens", "max_output_tokens", "context_window")
_FILTERED = ("content_filter", "sensitive", "safety", "recitation", "prohibited", "blocklist", "spii", "guardrail")
_FAILED = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
_STATUS_HINTS = {
    401: "; check the API key",
    403: "; check the API key and what it may use",
    404: "; check the model's name and the base URL",
}

_STATUS_BY_CODE = {
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "too_many_requests"), 429),
    **dict.fromkeys(("overloaded", "overloaded_error", "server_is_overloaded", "service_unavailable"), 503),
    **dict.fromkeys(("invalid_api_key", "authentication_error"), 401),
    **dict.fromkeys(("invalid_request_error", "invalid_image", "invalid_image_url", "failed_to_download_image"), 400),
    "model_not_found": 404,
}
_CREDIT_CODES = {
    "insufficient_quota", "billing_error", "billing_hard_limit_reached", "credit_balance_exhausted",
    "organization_spend_limit_exceeded", "organization_usage_limit_exceeded", "project_spend_limit_exceeded",
    "usage_limit_reached",
}  # fmt: skip
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "bio_policy"}
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error", "string_above_max_length"}
_OVERFLOW_WORDS = ("maximum context length", "prompt is too long", "exceeds the maximum number of tokens allowed")
"""vLLM, DeepSeek, OpenRouter, Mistral, Anthropic and Gemini have no code for it, only these fixed words."""


class Failure(ModelError):
    """`status` is the HTTP status that the provider gave or, inside a stream, meant; 0 if there is none."""

    def __init__(
        self, message: str, code: ModelErrorCode = "model-error", *, status: int = 0, transient: bool = False
    ) -> None:
        super().__init__(message, code=code)
        self.status = status
        self.transient = transient
        self.retry_after: float | None = None
        self.detail: object = None

    @property
    def may_be_about_content(self) -> bool:
        """Text-only servers answer an image with any of these."""
        return self.status in (400, 404, 413, 415, 422, 500)

    def because(self, detail: object) -> "Failure":
        self.detail = detail
        return self


def from_error(body: object, status: int | None = None) -> Failure:
    """A provider's error, as JSON or as its bytes. It has no `status` if it came inside a stream."""
    error = _error_object(body)
    codes = [str(error[key]).lower() for key in ("code", "type") if error.get(key)]
    meant = (int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else _STATUS_BY_CODE.get(code) for code in codes)
    in_stream, status = status is None, status or next(filter(None, meant), 500)
    said = str(error.get("message")).lower() if status == 400 else ""
    if status == 402 or _CREDIT_CODES.intersection(codes):
        failure = out_of_credit()
    elif _OVERFLOW_CODES.intersection(codes) or any(words in said for words in _OVERFLOW_WORDS):
        failure = overflow()
    elif _FILTER_CODES.intersection(codes):
        failure = filtered(status=400)
    else:
        failure = from_status(status, in_stream=in_stream)
    return failure.because(body)


def from_status(status: int, *, in_stream: bool = False) -> Failure:
    if status == 413:  # Lighter attachments may cure it, or else a shorter history.
        return overflow(status=status)
    transient = status in (408, 409, 429) or status >= 500
    if status == 429:
        message = "The model's provider is limiting requests (HTTP 429)"
        return Failure(message, "model-rate-limited", status=status, transient=True)
    what = "reported an error during the reply" if in_stream else f"answered HTTP {status}"
    return Failure(f"The model's provider {what}{_STATUS_HINTS.get(status, '')}", status=status, transient=transient)


def from_finish_reason(reason: object) -> Failure | None:
    """Gateways pass on their upstream's own word, in its own case, and sometimes behind a prefix."""
    if reason in (None, "stop", "tool_calls"):
        return None
    said = str(reason).lower()
    if any(word in said for word in _TRUNCATED):
        return truncated().because(reason)
    if any(word in said for word in _FILTERED):
        return filtered().because(reason)
    if any(word in said for word in _FAILED):
        return from_status(500, in_stream=True).because(reason)
    return None


def out_of_credit() -> Failure:
    return Failure("The account at the model's provider is out of credit or over its quota", "model-out-of-credit")


def overflow(status: int = 0) -> Failure:
    return Failure("The conversation is too long for the model", "model-context-overflow", status=status)


def truncated() -> Failure:
    return Failure("The model's reply was cut off at its token limit", "model-truncated")


def filtered(status: int = 0) -> Failure:
    return Failure("The provider's content filter stopped the reply", "model-filtered", status=status)


def cut_off() -> Failure:
    return Failure("The model's reply ended before it was complete", transient=True)


def unreadable() -> Failure:
    return Failure("The model's provider sent a reply that could not be read")


def unreachable(*, transient: bool = True) -> Failure:
    return Failure("The model's provider could not be reached", transient=transient)


def timed_out() -> Failure:
    return Failure("The model's provider did not answer in time", "model-timeout")


def log(model: str, failure: Failure, secrets: Iterable[str], then: str = "") -> None:
    # An aiohttp error's repr holds the request's headers.
    detail = failure.detail
    text = f"{type(detail).__name__}: {detail}" if isinstance(detail, Exception) else repr(detail)
    text = re.sub(r"(?<!\\)\\+/", "/", text)  # Some JSON encoders escape the slashes of a key.
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]") if len(secret) >= _MIN_SECRET else text
    text = _USER_INFO.sub("[hidden]@", text[: 2 * _MAX_LOGGED])
    logger.warning("%s: %s%s (%s)", model, failure, then, text[:_MAX_LOGGED].replace("\n", " "))


def _error_object(body: object) -> JsonObject:
    if isinstance(body, bytes):
        try:
            body = codec.loads(body)
        except codec.JsonError:
            return {}
    if isinstance(body, list) and body:  # Gemini's.
        body = body[0]
    if not isinstance(body, dict):
        return {}
    error = body.get("error")
    return error if isinstance(error, dict) else {"message": error, **body}
