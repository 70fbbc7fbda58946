"""Reading a resume entry's payload."""

import re
from collections.abc import Sequence
from typing import Any

from agui.interrupts.pause import Pause
from agui.interrupts.refusal import Refusal
from agui.interrupts.schemas import find_fault
from agui.protocol.codes import RefusalCode
from agui.protocol.edits import AmbiguousNumber, edited_text
from agui.protocol.wire import Schema

_EDIT = re.compile(r"edited[-_ ]?arg(ument)?s", re.IGNORECASE)


def normal_payload(pause: Pause, payload: Any) -> Any:
    """One spelling for each decision, so that `true` and `{"approved": true}` count as the same answer."""
    if pause.kind not in ("approval", "limit"):
        return payload
    if isinstance(payload, bool):
        return {"approved": payload}
    if not isinstance(payload, dict):
        return payload
    # Dropped as unknown, `edited_args` would let the arguments run that its sender meant to change.
    edits = [edit for key, edit in payload.items() if _EDIT.fullmatch(key) and edit is not None]
    payload = {**payload, "editedArgs": next(iter(edits), None) if all(edit == edits[0] for edit in edits) else edits}
    known = ("approved", "reason", "payload", "editedArgs")
    wanted = known if payload.get("approved") is True else known[:-1]
    return {key: payload[key] for key in wanted if payload.get(key) is not None}


def check_payload(pause: Pause, payload: Any) -> None:
    """Raise `Refusal` unless a normalised payload fits what the pause advertised."""
    prompt = pause.prompt
    if pause.kind != "approval":
        code: RefusalCode = "invalid-tool-output" if pause.kind == "client-tool" else "invalid-payload"
        _check(payload, prompt.response_schema, code)
        return
    if not isinstance(payload, dict) or not isinstance(payload.get("approved"), bool):
        raise fault("invalid-payload", ["approved"], "must be true or false")
    if not isinstance(payload.get("reason", ""), str):
        raise fault("invalid-payload", ["reason"], "must be text")
    if (
        payload["approved"]
        and prompt.approve_schema is not None
        and not (prompt.payload_optional or "payload" in payload)
    ):
        raise fault("invalid-payload", ["payload"], "is required")
    if "editedArgs" in payload and prompt.input_schema is None:
        raise Refusal("invalid-edited-args", "The arguments of this call cannot be edited.")
    if not isinstance(payload.get("editedArgs", {}), dict):
        raise fault("invalid-edited-args", [], "must be an object")
    if "editedArgs" in payload:
        try:
            edited_text(pause.shown_arguments, payload["editedArgs"])
        except AmbiguousNumber as error:
            raise fault("invalid-edited-args", error.path, str(error)) from None
    # A source that derives its prompt has the real types, and checks these two itself.
    if not pause.derived and "editedArgs" in payload:
        _check(payload["editedArgs"], prompt.input_schema, "invalid-edited-args")
    if not pause.derived and "payload" in payload:
        branch = prompt.approve_schema if payload["approved"] else prompt.deny_schema
        _check(payload["payload"], branch, "invalid-payload", under=["payload"])


def fault(code: RefusalCode, path: Sequence[str | int], problem: str) -> Refusal:
    subject = {"invalid-edited-args": "edit", "invalid-tool-output": "tool's output"}.get(code, "answer")
    field = ".".join(map(str, path))[:200] or "it"
    return Refusal(code, f"The {subject} was not accepted: {field} {problem}.", path=path)


def _check(value: Any, schema: Schema | None, code: RefusalCode, under: Sequence[str] = ()) -> None:
    if schema and (found := find_fault(value, schema)):
        raise fault(code, [*under, *found[0]], found[1])
