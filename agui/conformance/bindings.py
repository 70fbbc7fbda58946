"""The rules for the bindings in an interrupt's metadata: agui's and TanStack's."""

from collections.abc import Iterator

from pydantic import ValidationError

from agui.conformance.report import Report, show
from agui.conformance.thread import ThreadChecker
from agui.interrupts.binding import Binding
from agui.interrupts.hashing import schema_hash
from agui.interrupts.pause import BINDING_KEY
from agui.protocol import codec, wire
from agui.protocol.problems import expectation, format_path

TANSTACK_KEY = "tanstack:interruptBinding"

Mismatch = tuple[str, str]
"""What was expected, and what arrived."""

_TANSTACK_KINDS = {
    "tool-approval": ("toolName", "toolCallId", "originalArgs", "inputSchemaHash", "approvalSchemaHash"),
    "client-tool-execution": ("toolName", "toolCallId", "outputSchemaHash"),
    "generic": (),
}
_TANSTACK_OUTER_KINDS = {"tool-approval": "approval", "client-tool-execution": "client_tool"}


def check_bindings(interrupts: list[wire.Interrupt], run_id: str, thread: ThreadChecker, report: Report) -> None:
    generations = set()
    for interrupt in interrupts:
        metadata = interrupt.get("metadata", {})
        if BINDING_KEY in metadata:
            _check_our_binding(metadata[BINDING_KEY], interrupt, run_id, thread, report)
        theirs = metadata.get(TANSTACK_KEY)
        if not isinstance(theirs, dict) or theirs.get("v", 1) != 1:
            report.flag(
                "tanstack-unbound", f"a {TANSTACK_KEY} of version 1", "none" if theirs is None else show(theirs)
            )
            continue
        generations.add(show(theirs.get("generation")))
        for expected, actual in (*_mismatches(theirs, interrupt, run_id), *_tanstack_faults(theirs, interrupt)):
            report.flag("tanstack-binding", expected, actual)
    if len(generations) > 1:
        report.flag("tanstack-binding", "one generation in a batch", ", ".join(sorted(generations)[:5]))


def _check_our_binding(
    binding: object, interrupt: wire.Interrupt, run_id: str, thread: ThreadChecker, report: Report
) -> None:
    if not isinstance(binding, dict) or type(binding.get("v")) not in (int, float):
        report.flag("binding-invalid", f"{BINDING_KEY} to be an object with a number in v", show(binding))
        return
    if binding["v"] != 1:
        report.flag("binding-version", f"{BINDING_KEY} of version 1, which agui.client reads", show(binding["v"]))
        return
    try:
        Binding.model_validate(binding | {"v": 1}, by_name=False)
    except ValidationError as invalid:
        error = invalid.errors(include_url=False)[0]
        if error["loc"]:
            expected = f"the binding's {format_path(error['loc'])} to be {expectation(error)}"
            report.flag("binding-invalid", expected, "none" if error["type"] == "missing" else show(error["input"]))
        else:
            report.flag("binding-invalid", f"toolName and toolCallId on a {binding['kind']} binding", "less")
        return
    for expected, actual in _mismatches(binding, interrupt, run_id):
        report.flag("binding-invalid", expected, actual)
    call = thread.calls.get(binding.get("toolCallId", ""))
    if call and binding.get("toolName", call.name) != call.name:
        report.flag("binding-invalid", f"the binding's toolName to be {show(call.name)}", show(binding["toolName"]))


def _mismatches(binding: wire.JsonObject, interrupt: wire.Interrupt, run_id: str) -> Iterator[Mismatch]:
    """Where a binding of either kind disagrees with its interrupt."""
    facts: dict[str, str | None] = {"interruptId": interrupt["id"], "interruptedRunId": run_id}
    if "toolCallId" in binding:
        facts["toolCallId"] = interrupt.get("toolCallId")
    schema = interrupt.get("responseSchema")
    if "responseSchemaHash" in binding and not codec.is_too_deep(schema):
        facts["responseSchemaHash"] = schema_hash(schema)
    for name, fact in facts.items():
        if binding.get(name) != fact:
            yield f"the binding's {name} to be {show(fact)}", show(binding.get(name))


def _tanstack_faults(binding: wire.JsonObject, interrupt: wire.Interrupt) -> Iterator[Mismatch]:
    kind = binding.get("kind")
    if not isinstance(kind, str) or kind not in _TANSTACK_KINDS:
        yield f"the binding's kind to be one of {', '.join(_TANSTACK_KINDS)}", show(kind)
        return
    hashed = ("responseSchemaHash",) if "responseSchema" in interrupt or kind != "generic" else ()
    for name in ("generation", *hashed, *_TANSTACK_KINDS[kind]):
        if name not in binding:
            yield f"{name} on a {kind} binding", "no such field"
    for name, value in binding.items():
        if value is None and name != "originalArgs":
            yield f"the binding's {show(name)} to be left out", "null"
    outer = interrupt["metadata"].get("kind")
    if _TANSTACK_OUTER_KINDS.get(kind, outer) != outer:
        yield f"metadata.kind to be {show(_TANSTACK_OUTER_KINDS[kind])}", show(outer)
