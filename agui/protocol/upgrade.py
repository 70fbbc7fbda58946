"""Brings messages as clients really send them into 1.0 form. Anything malformed is left for validation to name."""

from typing import Any

from agui.protocol.wire import JsonObject

ROLES = frozenset({"developer", "system", "user", "assistant", "tool", "activity", "reasoning"})
_MEDIA = ("image", "audio", "video", "document")
_SOURCES = ("data", "url", "file")


def is_from_a_later_version(message: object) -> bool:
    """A role that 1.0 does not have. The protocol asks readers to skip such a message."""
    return isinstance(message, dict) and isinstance(role := message.get("role"), str) and role.lower() not in ROLES


def upgrade_messages(messages: Any) -> Any:
    if not isinstance(messages, list):
        return messages
    return [upgrade_message(message) for message in messages if not is_from_a_later_version(message)]


def upgrade_message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    role, content = message.get("role"), message.get("content")
    if isinstance(role, str) and role not in ROLES:
        role = role.lower()
        message = {**message, "role": role}
    if role == "assistant":
        if isinstance(calls := message.get("toolCalls"), list):
            return {**message, "toolCalls": [_upgrade_call(call) for call in calls]}
    elif isinstance(content, list):
        return {**message, "content": upgrade_parts(content)}
    elif content is None and (role == "tool" or "content" in message):
        return {**message, "content": {} if role == "activity" else ""}
    return message


def upgrade_parts(parts: list[Any]) -> list[Any]:
    """Converts 0.x `binary` parts, and drops parts and sources of unknown types."""
    # Some clients send an attachment in both forms, to suit servers of either version.
    modern = {value for part in parts if isinstance(value := _source_of(part).get("value"), str)}
    upgraded = []
    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "binary":
            converted = _convert_binary(part)
            if converted and converted["source"]["value"] not in modern:
                upgraded.append(converted)
        elif kind in _MEDIA:
            source_kind = _source_of(part).get("type")
            if source_kind in _SOURCES or not isinstance(source_kind, str):
                upgraded.append(part)
        elif kind == "text" or not isinstance(kind, str):
            upgraded.append(part)
    return upgraded


def _source_of(part: object) -> JsonObject:
    source = part.get("source") if isinstance(part, dict) else None
    return source if isinstance(source, dict) else {}


def _convert_binary(part: JsonObject) -> JsonObject | None:
    mime_type = part.get("mimeType") or "application/octet-stream"
    family = str(mime_type).partition("/")[0]
    for field, kind in (("data", "data"), ("url", "url"), ("id", "file")):
        if (value := part.get(field)) and isinstance(value, str):
            return {
                "type": family if family in _MEDIA else "document",
                "source": {"type": kind, "value": value, "mimeType": mime_type},
                "metadata": {"filename": part["filename"]} if part.get("filename") else None,
            }
    return None


def _upgrade_call(call: Any) -> Any:
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return call
    if function.get("arguments") is None:
        call = {**call, "function": {**function, "arguments": ""}}
    return call if call.get("type") is not None else {**call, "type": "function"}


def upgrade_tool(tool: Any) -> Any:
    return {**tool, "description": ""} if isinstance(tool, dict) and tool.get("description") is None else tool


def upgrade_event(event: JsonObject) -> JsonObject:
    if event["type"] == "MESSAGES_SNAPSHOT" and "messages" in event:
        return {**event, "messages": upgrade_messages(event["messages"])}
    if event["type"] == "TOOL_CALL_RESULT" and isinstance(event.get("content"), list):
        return {**event, "content": upgrade_parts(event["content"])}
    return event
