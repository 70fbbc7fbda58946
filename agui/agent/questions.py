"""Question contracts: named, versioned questions that the model or a tool can put to the person."""

import re
from typing import Any, Generic

from typing_extensions import TypeVar

from agui.agent.approval import check_lifetime
from agui.agent.values import Shape
from agui.interrupts.pause import ClientSchemas
from agui.interrupts.schemas import shape_digest

QUESTION_PREFIX = "agui_ask_"

Request = TypeVar("Request", default=Any)
Reply = TypeVar("Reply", default=Any)


class Question(Generic[Request, Reply]):
    """A contract. List it in `Agent(questions=...)`, and the model gets the tool `agui_ask_<name>`.

    The request is an object type; its `question` field, if it has one, is what the person reads. A `required`
    question must be asked before the run may finish. One that is not `offered` is for `ctx.ask` alone.
    """

    def __init__(
        self,
        name: str,
        *,
        request: type[Request],
        answer: type[Reply],
        description: str,
        version: int = 1,
        required: bool = False,
        offered: bool = True,
        expires_in: float | None = None,
        client_schemas: ClientSchemas | None = None,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,54}", name):
            raise ValueError("a question's name is a letter, then up to 54 letters, digits, - or _")
        if not description.strip():
            raise ValueError(f"the question {name} needs a description")
        if not isinstance(version, int):
            raise TypeError(f"the version of the question {name} must be a whole number")
        if required and not offered:
            raise ValueError(f"the question {name} cannot be required of a model that it is not offered to")
        check_lifetime(expires_in)
        self.name = name
        self.description = description
        self.version = version
        self.required = required
        self.offered = offered
        self.expires_in = expires_in
        self.client_schemas = client_schemas
        self._request = Shape(request)
        self._answer = Shape(answer)
        if self._request.schema.get("type") != "object":
            raise TypeError(f"the request of the question {name} must be an object type, such as a pydantic model")
        self._digest = shape_digest(self._request.schema, self._answer.schema, {"version": version})
