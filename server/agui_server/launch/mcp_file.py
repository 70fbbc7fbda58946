"""Reads an `mcp.json`, as the MCP hosts write it."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from agui.agent.values import describe_faults
from agui_server.errors import SetupError

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^{}:]+(?::[^-{}][^{}]*)?)(?::-(?P<default>[^{}]*))?\}")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [ -~]*", re.ASCII)
_TYPES = {"stdio": "command", "http": "url", "streamablehttp": "url"}


def _expanded(value: object) -> object:
    """Text with its `${VARIABLE}`s filled in. A number or a flag counts as its text."""

    def fill(match: re.Match[str]) -> str:
        found = os.environ.get(match["name"]) or match["default"]
        if found is None and match["name"] not in os.environ:
            raise ValueError(f"the environment variable {match['name']} is not set")
        return found or ""

    if isinstance(value, bool | int | float):
        return json.dumps(value)
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_expanded)]


class Entry(BaseModel):
    """Other hosts' own fields are ignored, so their lists of tools that run unasked allow nothing here."""

    model_config = ConfigDict(frozen=True)

    command: Text = ""
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text = ""
    url: Text = Field("", validation_alias=AliasChoices("url", "serverurl", "httpurl"))
    headers: dict[str, Text] = {}
    type: str = ""
    legacy: bool = False
    idempotent: list[str] = []
    restartable: list[str] = []

    @model_validator(mode="after")
    def _is_one_kind(self) -> "Entry":
        if bool(self.command) == bool(self.url):
            raise ValueError('it needs either "command" or "url"')
        kind = re.sub(r"[-_]", "", self.type.strip().lower())
        if kind and kind not in _TYPES:
            raise ValueError(f"the type {self.type!r} is not supported; use stdio or streamable HTTP")
        if kind and not getattr(self, _TYPES[kind]):
            raise ValueError(f'the type {self.type!r} needs "{_TYPES[kind]}"')
        for name, value in self.headers.items():
            if not _HEADER.fullmatch(f"{name}: {value.strip()}"):
                raise ValueError(f"the header {name!r} has a character that HTTP does not allow")
        return self

    @property
    def folder(self) -> str | None:
        return os.path.expanduser(self.cwd) or None

    @property
    def program(self) -> str:
        return os.path.expanduser(self.command.strip())


def read_servers(path: str) -> dict[str, Entry]:
    """The servers that are not disabled, by name. Raises `SetupError`."""
    try:
        document = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_nulls, parse_float=str)
    except OSError as error:
        raise SetupError(f"--mcp {path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not valid JSON: {error}") from None
    top = _in_lower_case(document)
    listed = top.get("mcpservers", top.get("servers"))
    if not isinstance(listed, dict):
        raise SetupError(f'{path} needs the form {{"mcpServers": {{"NAME": {{"command": ...}}}}}}')
    servers = {}
    for name, given in listed.items():
        fields = _in_lower_case(given)
        if str(fields.get("disabled")).lower() != "true" and str(fields.get("enabled")).lower() != "false":
            servers[name] = _entry(fields, f"{path}, server {name!r}")
    if not servers:
        raise SetupError(f"{path} has no server that is enabled")
    return servers


def _entry(fields: dict[str, Any], where: str) -> Entry:
    try:
        entry = Entry.model_validate(fields)
    except ValidationError as error:
        problem = describe_faults(error).replace("Value error, ", "").removeprefix("value: ")
        raise SetupError(f"{where}: {problem}") from None
    if entry.folder and not os.path.isdir(entry.folder):
        raise SetupError(f"{where}: the folder {entry.folder!r} does not exist")
    program = os.path.join(entry.folder or "", entry.program) if os.path.dirname(entry.program) else entry.program
    if program and not shutil.which(program, path=entry.env.get("PATH")):
        hint = 'Its arguments belong in "args".' if " " in program else "Install it, or give its full path."
        raise SetupError(f"{where}: the program {entry.program!r} was not found. {hint}")
    return entry


def _without_nulls(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
        raise ValueError(f"{twice[0]!r} is given twice")
    return {key: value for key, value in pairs if value is not None}


def _in_lower_case(value: object) -> dict[str, Any]:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
