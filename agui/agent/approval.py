"""When a call needs a person, what they are shown, and who may answer."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeGuard, get_origin

from agui._calling import call_hook
from agui.agent.functions import signature_of
from agui.interrupts.pause import MAX_LIFETIME
from agui.protocol.wire import Schema
from agui.runtime.policy import MAX_COUNT
from agui.runtime.run import Caller


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    """A tool's approval setting.

    `when`, `message`, `approver` and `count` may be sync or async functions. Each is given what its parameters name:
    any of the tool's arguments, `args` (all of them, as a dict), `caller`, and for the first two, `ctx`. For
    `approver`, `caller` is whoever answers, and `requester` is whose run it is.
    """

    when: Callable[..., object] | None = None
    """Ask only if this is true. If it raises, the call is asked about."""
    message: str | Callable[..., str | Awaitable[str | None] | None] | None = None
    """In text, `{name}` stands for that argument, and may have a format, as in `{amount:.2f}`."""
    editable: bool | Collection[str] = True
    """Whether the approver may change the arguments, or which of them."""
    expires_in: float | None = None
    """Seconds. Without it the seal lasts 24 hours, and no `expiresAt` is sent."""
    approver: Callable[..., object] | None = None
    """Who may answer. Without it, only the caller whose run it is."""
    approve_payload: Any = None
    """The type of a value that must come with an approval. The tool finds it in `ctx.approval.payload`."""
    deny_payload: Any = None
    """The type of a value that may come with a denial. The model is told of it."""
    count: int | Callable[..., int | Awaitable[int]] = 1
    """How many different people must approve. It needs `approver`, and on a server, durable mode."""
    remember: Literal["thread", "caller"] | None = None
    """An approval may ask to hold for the tool's later calls, for `expires_in`. On a server it needs durable mode."""

    def __post_init__(self) -> None:
        check_lifetime(self.expires_in)
        if isinstance(self.editable, str):
            raise TypeError("editable is True, False or a list of argument names")
        if not callable(self.count) and not is_count(self.count):
            raise ValueError(f"count must be a whole number from 1 to {MAX_COUNT}, or a rule")
        if self.count != 1 and self.approver is None:
            raise ValueError("count needs approver, since without it only one person may answer")
        if self.remember not in (None, "thread", "caller"):
            raise ValueError('remember must be "thread" or "caller"')
        for other in ("approver", "approve_payload") if self.remember else ():
            if getattr(self, other) is not None:
                raise ValueError(f"remember cannot be combined with {other}, which a remembered call would go without")


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """The approval that let a call run."""

    by: str
    """The id of the caller who approved; of several, the last."""
    payload: Any = None
    edited: bool = False
    approved_by: Sequence[str] = field(default=(), compare=False)
    """All who approved, in order."""


def is_count(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool) and 1 <= value <= MAX_COUNT


def approval_of(setting: bool | Approval | None) -> Approval | None:
    if setting is not None and not isinstance(setting, bool | Approval):
        raise TypeError("approval is True, False or an Approval; for a rule, use Approval(when=...)")
    return Approval() if setting is True else setting or None


class ApprovalMap:
    """Approval settings by shell patterns for tools' names. The first match wins, and a lone setting matches all."""

    def __init__(self, settings: bool | Approval | Mapping[str, bool | Approval]) -> None:
        given = settings if isinstance(settings, Mapping) else {"*": settings}
        if not all(isinstance(pattern, str) and setting is not None for pattern, setting in given.items()):
            raise TypeError("approvals map patterns such as 'delete_*' to True, False or an Approval")
        self._settings = {pattern: approval_of(setting) for pattern, setting in given.items()}

    def find(self, *names: str, otherwise: Approval | None = None) -> Approval | None:
        """For a tool that is known by these names. None means that it runs unasked."""
        for pattern, approval in self._settings.items():
            if any(fnmatchcase(name, pattern) for name in names):
                return approval
        return otherwise


def check_lifetime(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= MAX_LIFETIME:
        raise ValueError(f"expires_in must be above 0 and at most {MAX_LIFETIME} seconds (30 days)")


class Rule:
    """A developer's function, called with the values that its parameters name."""

    def __init__(
        self, function: Callable[..., Any], what: str, arguments: Mapping[str, Schema] | None, extra: str
    ) -> None:
        """Besides the tool's arguments it may take `args`, `caller` and `extra`, which is `ctx` or `requester`."""
        self._function = function
        arguments = _named_by(function, extra) if arguments is None else arguments
        self._defaults = {name: item.get("default") for name, item in arguments.items()}
        offered = {*arguments, "args", "caller", extra}
        parameters = signature_of(function).parameters.values()
        self._wants_all = any(item.kind is item.VAR_KEYWORD for item in parameters)
        named = [item for item in parameters if item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)]
        self._sources = {item.name: item.name for item in named if item.name in offered}
        unknown = [item.name for item in named if item.name not in offered and item.default is item.empty]
        is_approver = extra == "requester"
        # As in `approver=lambda user: ...`. A mistyped argument name must not pass, so `when` has no such default.
        if is_approver and len(unknown) == 1 and "caller" not in self._sources:
            self._sources[unknown.pop()] = "caller"
        if unknown:
            raise TypeError(f"{what} takes {unknown[0]!r}, but can be given only: {', '.join(sorted(offered))}")
        is_blind = is_approver and "caller" not in self._sources.values()
        for item in named:
            if item.name in arguments.keys() - {"caller", extra} and (
                _is_caller(item.annotation) or (is_blind and _may_name_a_person(item.name, arguments[item.name]))
            ):
                raise TypeError(
                    f"{what} takes {item.name!r}, which is the tool's argument and so the model's word. "
                    "For the real person, take a parameter called caller"
                )

    @property
    def takes_only_caller(self) -> bool:
        return not self._wants_all and set(self._sources.values()) <= {"caller"}

    async def __call__(self, arguments: Mapping[str, Any], **extras: object) -> Any:
        # An argument called `caller` is the model's word, and must not stand in for the real one.
        # Under a JSON Schema an argument may also be left out, or come though it was never declared.
        declared = {name: arguments.get(name, default) for name, default in self._defaults.items()}
        values = {**arguments, "args": dict(arguments), **declared, **extras}
        sources = {name: name for name in arguments if self._wants_all} | self._sources
        return await call_hook(self._function, **{name: values[source] for name, source in sources.items()})


def _named_by(function: Callable[..., Any], extra: str) -> dict[str, Schema]:
    """The arguments of a tool whose schema is not known. In `approver=lambda user: ...`, there is none."""
    parameters = signature_of(function).parameters
    if extra == "requester" and "caller" not in parameters:
        return {}
    return {
        name: {} if item.default is item.empty else {"default": item.default}
        for name, item in parameters.items()
        if name not in ("args", "caller", "ctx", "requester")
        and item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)
    }


def _is_caller(annotation: object) -> bool:
    if isinstance(annotation, str):
        return re.match(r"(agui\.)?Caller\b", annotation) is not None
    return (get_origin(annotation) or annotation) is Caller


def _may_name_a_person(name: str, schema: Schema) -> bool:
    """An approver rule that looks only at amounts and flags lets anyone answer, and means to."""
    kinds = {str(form.get("type")) for form in schema.get("anyOf", [schema])} - {"null"}
    is_amount = "number" in kinds or kinds <= {"integer", "boolean"}
    return not is_amount or name in ("user", "person", "who", "approver", "manager")
