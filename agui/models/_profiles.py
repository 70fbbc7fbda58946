"""How providers and models differ in what they accept. This table is the only place that names any of them."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

ProfileName = Literal[
    "plain", "claude", "deepseek", "gemini", "gemma", "mistral", "gpt-4", "gpt-6", "gpt-6.2",
    "openai", "google", "openrouter", "groq", "cerebras",
]  # fmt: skip


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    reasoning_field: str | None = "auto"
    """The message field in which visible reasoning goes back. "auto" is the one that the server last used."""
    reasoning_required: bool = False
    """A message with calls is refused without that field."""
    call_signatures_required: bool = False
    short_call_ids: bool = False
    """Nine letters or digits."""
    roles_alternate: bool = False
    """No user message straight after a result, and no system message but the first."""
    binds_thinking: bool = False
    """Signed thinking is refused once anything before it has changed."""
    encrypts_reasoning: bool = True
    chat_refuses_tools: bool = False
    """Unless reasoning is turned off, which some of these models do not allow."""
    instructions_as_input: bool = False
    """The Responses API puts `instructions` after the input, outside the cached prefix."""


class _Traits(TypedDict, total=False):
    reasoning_field: str | None
    reasoning_required: bool
    call_signatures_required: bool
    short_call_ids: bool
    roles_alternate: bool
    binds_thinking: bool
    encrypts_reasoning: bool
    chat_refuses_tools: bool
    instructions_as_input: bool


class _Row(NamedTuple):
    traits: _Traits
    models: str = ""
    """A pattern to search the model's name for."""
    hosts: tuple[str, ...] = ()


_OWN_REASONING: _Traits = {"reasoning_field": "reasoning", "reasoning_required": False}
_NO_REASONING: _Traits = {"reasoning_field": None}

# Every row that matches applies, and a later one wins: a host knows better than a model's name.
_TABLE: dict[ProfileName, _Row] = {
    "plain": _Row({}),
    "claude": _Row({"binds_thinking": True}, r"claude-[a-z]+-[5-9]"),
    "deepseek": _Row({"reasoning_required": True}, "deepseek", ("deepseek.com",)),
    "gemini": _Row({"call_signatures_required": True}, "^(models/)?gemini", ("googleapis.com",)),
    "gemma": _Row({"roles_alternate": True}, "gemma"),
    "mistral": _Row(
        {"short_call_ids": True, "roles_alternate": True, **_NO_REASONING},
        "(mi[sx]|minis|magis|codes|devs|pix|vox)tral",
        ("mistral.ai",),
    ),
    "gpt-4": _Row({"encrypts_reasoning": False}, r"^(ft:|chat)?gpt-[34]"),
    "gpt-6": _Row({"chat_refuses_tools": True}, r"^gpt-(5\.[6-9]|[6-9])"),
    "gpt-6.2": _Row({"chat_refuses_tools": True, "instructions_as_input": True}, r"^gpt-(6\.[2-9]|[7-9])"),
    "openai": _Row(_NO_REASONING, hosts=("openai.com", "openai.azure.com")),
    "google": _Row(_NO_REASONING, hosts=("googleapis.com",)),
    "openrouter": _Row(_OWN_REASONING, hosts=("openrouter.ai",)),
    "groq": _Row(_OWN_REASONING, hosts=("groq.com",)),
    "cerebras": _Row(_OWN_REASONING, hosts=("cerebras.ai",)),
}


def find_profile(model: str, host: str = "", chosen: ProfileName | None = None) -> Profile:
    """By the host, and by the model's name unless a row is `chosen` in its place."""
    if chosen is not None and chosen not in _TABLE:
        raise ValueError(f"there is no profile {chosen!r}; choose one of {', '.join(_TABLE)}")
    traits: _Traits = {}
    for name, row in _TABLE.items():
        by_name = name == chosen if chosen else row.models and re.search(row.models, model.lower())
        if by_name or any(f".{host}".endswith(f".{domain}") for domain in row.hosts):
            traits |= row.traits
    return Profile(**traits)
