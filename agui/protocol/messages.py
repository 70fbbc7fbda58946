"""Messages and their content parts."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from agui.protocol.base import Items, Omittable, WireModel
from agui.protocol.wire import JsonObject


class DataSource(WireModel):
    """Inline content, in base64."""

    type: Literal["data"] = "data"
    value: str
    mime_type: str


class UrlSource(WireModel):
    type: Literal["url"] = "url"
    value: str
    mime_type: Omittable[str] = None


class FileSource(WireModel):
    """A handle that a model provider issued. It is not an address to fetch."""

    type: Literal["file"] = "file"
    value: str
    provider: Omittable[str] = None
    mime_type: Omittable[str] = None


PartSource = Annotated[DataSource | UrlSource | FileSource, Field(discriminator="type")]


class TextPart(WireModel):
    type: Literal["text"] = "text"
    id: Omittable[str] = None
    text: str
    metadata: Omittable[Any] = None


class _MediaPart(WireModel):
    type: str
    id: Omittable[str] = None
    source: PartSource
    metadata: Omittable[Any] = None


class ImagePart(_MediaPart):
    type: Literal["image"] = "image"


class AudioPart(_MediaPart):
    type: Literal["audio"] = "audio"


class VideoPart(_MediaPart):
    type: Literal["video"] = "video"


class DocumentPart(_MediaPart):
    type: Literal["document"] = "document"


ContentPart = Annotated[TextPart | ImagePart | AudioPart | VideoPart | DocumentPart, Field(discriminator="type")]


def _content_form(content: object) -> str | None:
    return "string" if isinstance(content, str) else "parts" if isinstance(content, list) else None


Content = Annotated[
    Annotated[str, Tag("string")] | Annotated[Items[ContentPart], Tag("parts")],
    Discriminator(
        _content_form,
        custom_error_type="content_type",
        custom_error_message="Input should be a string or an array of parts",
    ),
]


class FunctionCall(WireModel):
    name: str
    arguments: str
    """JSON text, exactly as it was streamed. Empty for a call without arguments."""


class ToolCall(WireModel):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall
    encrypted_value: Omittable[str] = None
    encrypted_value_type: Omittable[str] = None
    metadata: Omittable[JsonObject] = None


class _Message(WireModel):
    id: str
    role: str
    metadata: Omittable[JsonObject] = None
    subagent_run_id: Omittable[str] = None


class _AuthoredMessage(_Message):
    name: Omittable[str] = None
    encrypted_value: Omittable[str] = None
    encrypted_value_type: Omittable[str] = None


class DeveloperMessage(_AuthoredMessage):
    role: Literal["developer"] = "developer"
    content: str


class SystemMessage(_AuthoredMessage):
    role: Literal["system"] = "system"
    content: str


class UserMessage(_AuthoredMessage):
    role: Literal["user"] = "user"
    content: Content


class AssistantMessage(_AuthoredMessage):
    role: Literal["assistant"] = "assistant"
    content: Omittable[str] = None
    tool_calls: Omittable[Items[ToolCall]] = None


class ToolMessage(_Message):
    role: Literal["tool"] = "tool"
    content: Content
    tool_call_id: str
    error: Omittable[str] = None
    encrypted_value: Omittable[str] = None
    encrypted_value_type: Omittable[str] = None


class ActivityMessage(_Message):
    """Progress that a UI shows. It is not part of the conversation with the model."""

    role: Literal["activity"] = "activity"
    activity_type: str
    content: JsonObject


class ReasoningMessage(_Message):
    role: Literal["reasoning"] = "reasoning"
    content: str
    encrypted_value: Omittable[str] = None
    encrypted_value_type: Omittable[str] = None


Message = Annotated[
    DeveloperMessage
    | SystemMessage
    | UserMessage
    | AssistantMessage
    | ToolMessage
    | ActivityMessage
    | ReasoningMessage,
    Field(discriminator="role"),
]
