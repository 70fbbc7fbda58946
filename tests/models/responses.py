"""A Responses API that refuses what OpenAI's reference does, and is held to the `openai` package's types."""

import collections.abc
import itertools
import json
import re
import types
import typing
from functools import cache

import typing_extensions
from aiohttp import web
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from tests.models.provider import encoded, start_stream

USAGE = {
    "input_tokens": 30,
    "input_tokens_details": {"cached_tokens": 10, "cache_write_tokens": 5},
    "output_tokens": 12,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 42,
}
_numbers = itertools.count(1)


def thought(*summary):
    number = next(_numbers)
    parts = [{"type": "summary_text", "text": text} for text in summary]
    return {"type": "reasoning", "id": f"rs_{number}", "summary": parts, "encrypted_content": f"gAAAA{number}"}


def said(text, phase=None, refusal=False):
    part = {"type": "refusal", "refusal": text} if refusal else {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{next(_numbers)}", "role": "assistant", "status": "completed"}
    return item | {"content": [part]} | ({"phase": phase} if phase else {})


def called(name, /, **arguments):
    number = next(_numbers)
    item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "status": "completed"}
    return item | {"name": name, "arguments": json.dumps(arguments)}


def response(output, status="completed", **fields):
    fixed = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "parallel_tool_calls": True}
    return fixed | {"tool_choice": "auto", "tools": [], "output": list(output), "status": status, **fields}


def events_of(*output, status="completed", **fields):
    events = [{"type": "response.created", "response": response([], "in_progress")}]
    for index, item in enumerate(output):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"reasoning": {"summary": [], "encrypted_content": "partial"}, "message": {"content": []}}
        begun = item | empty.get(item["type"], {"arguments": ""})
        events.append({"type": "response.output_item.added", "output_index": index, "item": begun})
        events += [at | event for event in _deltas(item)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{status}", "response": response(output, status, usage=USAGE, **fields)})
    events = [event | {"sequence_number": number} for number, event in enumerate(events)]
    for event in events:
        _event_type().validate_python(event, strict=False)
    return events


def stream(*output, **ending):
    return encoded(events_of(*output, **ending))


def _deltas(item):
    def pieces(name, text, **fields):
        return [{"type": f"response.{name}.delta", "delta": text[i : i + 4], **fields} for i in range(0, len(text), 4)]

    if item["type"] == "function_call":
        return pieces("function_call_arguments", item["arguments"])
    if item["type"] == "reasoning":
        texts = enumerate(part["text"] for part in item["summary"])
        return [event for i, text in texts for event in pieces("reasoning_summary_text", text, summary_index=i)]
    [part] = item["content"]
    if part["type"] == "refusal":
        return pieces("refusal", part["refusal"], content_index=0)
    return pieces("output_text", part["text"], content_index=0, logprobs=[])


@cache
def _event_type():
    return TypeAdapter(ResponseStreamEvent)


class StrictResponses:
    """A handler for `Provider`. `script(body)` gives the output items of each reply."""

    def __init__(self, script, key=None):
        self.script = script
        self.key = key
        self.refusals = []
        self._given = {}
        self._follower = {}

    async def __call__(self, request):
        body = await request.json()
        try:
            assert request.path == "/v1/responses", "no such route"
            assert self.key is None or request.headers.get("authorization") == f"Bearer {self.key}", "wrong key"
            self._check(body)
        except AssertionError as problem:
            self.refusals.append(str(problem))
            return web.json_response({"error": {"type": "invalid_request_error", "message": str(problem)}}, status=400)
        output = self.script(body)
        self._given |= {item["id"]: item for item in output}
        self._follower |= {a["id"]: b["id"] for a, b in itertools.pairwise(output) if a["type"] == "reasoning"}
        return await start_stream(request, stream(*output))

    def _check(self, body):
        assert fits(body, ResponseCreateParamsStreaming), "the request does not fit the API's types"
        assert body.get("store") is False, "this account retains no data"
        for tool in body.get("tools", ()):
            assert re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "invalid tool name"
            assert tool["strict"] is False, "the schema is not strict"
            check_parameters(tool["parameters"])
        items, waiting = body["input"], set()
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if item["type"] == "reasoning":
                given = self._given.get(item["id"], {})
                assert item.get("encrypted_content") == given.get("encrypted_content", 0), "invalid encrypted content"
                assert after.get("id") == self._follower.get(item["id"], 0), "reasoning without its following item"
            elif "id" in item:
                owner = next((key for key, value in self._follower.items() if value == item["id"]), None)
                assert owner in (None, before.get("id")), "an item without its reasoning"
            if item["type"] == "function_call":
                assert len(item["call_id"]) <= 64 and re.fullmatch(r"[\w-]+", item["name"], re.ASCII), "invalid call"
                waiting.add(item["call_id"])
            elif item["type"] == "function_call_output":
                assert item["call_id"] in waiting, "no tool call found for this output"
                waiting.remove(item["call_id"])
            elif item.get("role") == "assistant" and isinstance(item["content"], list):
                assert {part["type"] for part in item["content"]} <= {"output_text", "refusal"}, "invalid content"
        assert not waiting, "no tool output found for a call"


def check_parameters(schema):
    assert schema.get("type") == "object", "the schema must be of type object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "a union at the top level"
    nodes = [schema]
    for node in nodes:
        if isinstance(node, dict):
            assert node.get("type") != "object" or "properties" in node, "object schema missing properties"
            assert node.get("type") != "array" or isinstance(node.get("items"), dict), "array schema missing items"
            assert isinstance(node.get("required", []), list), "required is not an array"
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def fits(value, kind):
    """Whether JSON is of a type. Unlike Pydantic, this refuses unknown keys, as the API does."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, member) for member in arguments)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin is typing.Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if typing_extensions.is_typeddict(kind):
        fields = _fields(kind)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(fits(item, fields[name]) for name, item in value.items())
    return isinstance(value, int | float if kind is float else origin or kind)


@cache
def _fields(kind):
    return typing_extensions.get_type_hints(kind, include_extras=True)
