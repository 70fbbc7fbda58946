"""A thread in the form that TanStack's client hydrates from, and the short requests that it sends when it pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from agui.dialects.standard import STATUS_KEY
from agui.durable.history import Restored, restore
from agui.durable.records import DurableError
from agui.durable.stored import Stored
from agui.durable.thread import Message
from agui.interrupts.calls import HistoryCalls
from agui.interrupts.hashing import digest
from agui.interrupts.seal import Scope
from agui.protocol import codec
from agui.stores.base import Entry

Part = dict[str, Any]


async def hydrate(stored: Stored, scope: Scope, *, limit: int | None, before: str | None) -> dict[str, Any]:
    if limit is not None:
        # Nothing in its later requests says that they leave out what the server already has.
        await stored.store.write({_paged(scope): Entry(b"1", stored.policy.thread_retention)})
    return hydration(await restore(stored, scope), limit, before)


def hydration(restored: Restored, limit: int | None, before: str | None) -> dict[str, Any]:
    messages, pause = ui_messages(restored.messages), restored.pause
    end = next((at for at, message in enumerate(messages) if message["id"] == before), None)
    if before is not None and end is None:
        raise DurableError("invalid-cursor", "before names no message of this thread.")
    end = len(messages) if end is None else end
    start = 0 if limit is None else max(end - limit, 0)
    return {
        "messages": messages[start:end],
        "activeRun": restored.active_run and {"runId": restored.active_run},
        "interrupts": pause and {"runId": pause.run, "pending": pause.interrupts},
        "page": {"truncated": True, "cursor": messages[start]["id"]} if start else {"truncated": False},
    }


def ui_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    results = HistoryCalls(messages).results
    shown = []
    for message in messages:
        role = message["role"]
        parts = [] if role == "tool" else _parts(message)
        calls = message.get("toolCalls", ())
        parts += [_call_part(call, results.get(call["id"])) for call in calls]
        parts += [_result_part(results[call["id"]]) for call in calls if call["id"] in results]
        if parts:
            kept: dict[str, Any] = {name: message[name] for name in ("name", "metadata") if name in message}
            match message.get("metadata"):
                case {"tanstack": {"createdAt": str(created)}}:
                    kept["createdAt"] = created
            role = {"developer": "system", "reasoning": "assistant"}.get(role, role)
            shown.append({"id": message["id"], "role": role, "parts": parts, **kept})
    return shown


def _parts(message: Message) -> list[Part]:
    content = message.get("content")
    if message["role"] == "activity":
        return [{"type": "activity", "activityType": message["activityType"], "content": content}]
    if message["role"] == "reasoning":
        signature = {"signature": message["encryptedValue"]} if "encryptedValue" in message else {}
        return [{"type": "thinking", "content": content or "", **signature}] if content or signature else []
    if isinstance(content, list):
        return _content_parts(content)
    return [{"type": "text", "content": content}] if content else []


def _content_parts(content: list[Part]) -> list[Part]:
    return [{"type": "text", "content": part["text"]} if part["type"] == "text" else part for part in content]


def _call_part(call: dict[str, Any], result: Mapping[str, Any] | None) -> Part:
    arguments = call["function"]["arguments"]
    part = {"type": "tool-call", "id": call["id"], "name": call["function"]["name"], "arguments": arguments}
    part |= {"state": "input-complete", "input": _parsed(arguments or "{}")}
    if "metadata" in call:
        part["metadata"] = call["metadata"]
    if result is not None:
        part |= {"state": "error" if _failure(result) else "complete", "output": _parsed(result["content"])}
    return part


def _result_part(result: Mapping[str, Any]) -> Part:
    content, failure = result["content"], _failure(result)
    part = {"type": "tool-result", "id": result["id"], "toolCallId": result["toolCallId"]}
    part["content"] = content if isinstance(content, str) else _content_parts(content)
    part["state"] = "error" if failure else "complete"
    if failure in ("denied", "cancelled"):
        part["outcome"] = failure
    elif failure:
        part["error"] = result.get("error") or (content if isinstance(content, str) else "The tool failed.")
    return part | ({"metadata": result["metadata"]} if "metadata" in result else {})


def _failure(result: Mapping[str, Any]) -> object:
    """Our own mark, or the one that the client sent back in its place."""
    metadata = result.get("metadata", {})
    marks = metadata["tanstack"] if isinstance(metadata.get("tanstack"), dict) else {}
    failed = "error" in result or marks.get("state") == "output-error"
    return metadata.get(STATUS_KEY) or marks.get("toolResultOutcome") or ("error" if failed else None)


def _parsed(text: Any) -> Any:
    try:
        value = codec.loads(text) if isinstance(text, str) else text
    except codec.JsonError:
        return text
    return text if codec.is_too_deep(value) else value


async def with_stored_history(stored: Stored, scope: Scope, request: Mapping[str, Any]) -> list[Message]:
    """The whole history, if this thread's client sends only part of it."""
    sent: list[Message] = request["messages"]
    if await stored.store.get([_paged(scope)]) == [None]:
        return sent
    await stored.store.write({_paged(scope): Entry(b"1", stored.policy.thread_retention)})
    restored = await restore(stored, scope)
    seals = (stored.sealer.open(entry["interruptId"], scope) for entry in request["resume"][:1])
    seal = next(seals, None)
    if seal and seal.pause.anchor and not (restored.pause and restored.pause.batch == seal.batch):
        # The thread has gone on. Its later calls would count as ones that this client went past, and be closed.
        return merged(_up_to_call(restored.messages, seal.pause.anchor.id), sent)
    return merged(restored.messages, sent)


def _up_to_call(history: list[Message], call_id: str) -> list[Message]:
    """The history as far as the message with this call, and the results of the calls that are left in it."""
    for at in reversed(range(len(history))):
        if any(call["id"] == call_id for call in history[at].get("toolCalls", ())):
            kept = history[: at + 1]
            calls = HistoryCalls(kept).by_id
            return kept + [message for message in history[at + 1 :] if message.get("toolCallId") in calls]
    return history


def merged(history: list[Message], sent: list[Message]) -> list[Message]:
    """The client sends the messages that it thinks are new, or else all from its last user message on."""
    if not history or (sent and sent[0]["id"] == history[0]["id"]):
        return sent
    known = {message["id"]: at for at, message in enumerate(history)}
    if sent and sent[-1]["role"] == "user" and sent[-1]["id"] in known:
        return [*history[: known[sent[-1]["id"]]], sent[-1]]  # The reply is to be made again.
    last_known = max((at for at, message in enumerate(sent) if message["id"] in known), default=-1)
    answered = HistoryCalls(history).results
    return history + [
        message
        for at, message in enumerate(sent)
        if (message["toolCallId"] not in answered if message["role"] == "tool" else at > last_known)
    ]


def _paged(scope: Scope) -> str:
    return f"paged:{digest(*scope)}"
