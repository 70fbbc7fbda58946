"""An `Approval` applied to one tool: an agent's own, or a proxied one."""

import copy
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from agui.agent.approval import Approval, Rule, is_count
from agui.agent.template import check_template, fill_in
from agui.protocol import codec
from agui.protocol.wire import JsonObject, Schema
from agui.runtime.policy import MAX_COUNT, Policy
from agui.runtime.run import Caller

_RULES = {"when": "ctx", "message": "ctx", "approver": "requester", "count": "caller"}

log = logging.getLogger("agui.agent")


def _parsed(arguments: str) -> JsonObject:
    parsed: JsonObject = codec.loads_exact(arguments.strip() or "{}")
    return parsed


def _same(one: object, other: object) -> bool:
    """Equal as JSON has it. To Python, `True` is 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


class ApprovalPolicy(Policy):
    def __init__(
        self,
        approval: Approval,
        *,
        tool: str,
        parameters: Schema | None = None,
        read: Callable[[str], Mapping[str, Any]] = _parsed,
        version: str = "",
        owner: str = "",
    ) -> None:
        """`read` gives the values that rules get. Without `parameters`, a rule may name any argument."""
        self.tool, self.owner, self.version = tool, owner, version
        self.editable, self.expires_in, self.remember = approval.editable, approval.expires_in, approval.remember
        self.counts = approval.count != 1
        self._approval = approval
        self._read = read
        self._bound: Self | None = None
        self._properties = None if parameters is None else parameters.get("properties", {})
        if (known := self._properties) is not None:
            if not isinstance(approval.editable, bool) and (unknown := set(approval.editable) - set(known)):
                raise ValueError(f"editable names {min(unknown)!r}, which is no argument of {tool}")
            if isinstance(approval.message, str):
                check_template(approval.message, known, f"message of {tool}")
        self.rules = {
            name: Rule(function, f"{name} of {tool}", known, extra)
            for name, extra in _RULES.items()
            if callable(function := getattr(approval, name))
        }

    def bound(self, owner: str, version: str) -> Self:
        if (bound := self._bound) is None or (bound.owner, bound.version) != (owner, version):
            bound = copy.copy(self)
            bound.owner, bound.version, bound._bound = owner, version, None
            self._bound = bound
        return bound

    async def permits(self, arguments: str, requester: Caller, answerer: Caller) -> bool:
        if "approver" not in self.rules:
            return answerer.id == requester.id
        try:
            allowed = await self.rules["approver"](self._read(arguments), caller=answerer, requester=requester)
        except Exception:
            log.exception("the approver rule of the tool %s raised", self.tool)
            return False
        return bool(allowed) and await self._count(arguments, requester) is not None

    async def might_permit(self, answerer: Caller) -> bool:
        rule = self.rules.get("approver")
        if rule and rule.takes_only_caller:
            with suppress(Exception):  # `permits` will log it.
                return bool(await rule({}, caller=answerer))
        return rule is not None

    async def needed(self, arguments: str, requester: Caller) -> int:
        return await self._count(arguments, requester) or MAX_COUNT

    async def _count(self, arguments: str, requester: Caller) -> int | None:
        count: object = self._approval.count
        try:
            if "count" in self.rules:
                count = await self.rules["count"](self._read(arguments), caller=requester)
        except Exception:
            log.exception("the count rule of the tool %s raised", self.tool)
            return None
        if is_count(count):
            return count
        log.error("the count rule of the tool %s must give a whole number from 1 to %d", self.tool, MAX_COUNT)
        return None

    async def describe(self, arguments: str, requester: Caller) -> str:
        message = None
        with suppress(Exception):  # Such as a rule that takes `ctx`, which only the call's own run has.
            if "message" in self.rules:
                message = await self.rules["message"](self._read(arguments), caller=requester)
            else:
                message = self.filled_in(arguments)
        return str(message or f"Allow {self.tool}?")

    def filled_in(self, arguments: str) -> str | None:
        """The message for these arguments, if it is a template."""
        if not isinstance(self._approval.message, str):
            return None
        values = self.defaults(arguments) | _parsed(arguments)
        return fill_in(self._approval.message, values, partial(self._read, arguments))

    def defaults(self, arguments: str) -> JsonObject:
        given: Mapping[str, object] = {}
        with suppress(codec.JsonError):
            given = _parsed(arguments)
        properties = (self._properties or {}).items()
        return {name: item["default"] for name, item in properties if "default" in item and name not in given}

    def locked(self, shown: str, edit: str) -> str | None:
        if self.editable is True:
            return None
        before: Mapping[str, Any] = {}
        names, after = set(_parsed(edit)), self._read(edit)
        with suppress(Exception):
            # An argument that neither gives has its default, which may differ each time that it is made.
            names.update(_parsed(shown))
            before = self._read(shown)
        fixed = names.difference(self.editable or ())
        return min((name for name in fixed if not _same(after.get(name), before.get(name))), default=None)
