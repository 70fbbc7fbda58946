"""The demo's server, on which a visitor from this machine can be a clerk or a manager."""

import json
import os

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agui import Caller
from agui.models import Model
from agui_server import browsers
from agui_server.app import Server
from agui_server.demo.desk import make_demo, make_staffed_demo
from agui_server.replies import json_reply

PEOPLE = {f"demo-{role}": Caller(role, roles=[role]) for role in ("clerk", "manager")}
"""By their keys, which are no secret."""


class _ListingPeople(Server):
    async def _list_agents(self, request: Request, caller: Caller) -> Response:
        reply = await super()._list_agents(request, caller)
        if not self._has_people(request):
            return reply
        people = [{"id": person.id, "key": key} for key, person in PEOPLE.items()]
        return json_reply(json.loads(bytes(reply.body)) | {"people": people})

    def _has_people(self, request: Request) -> bool:
        return True


class DemoServer(_ListingPeople):
    """A person's key leads to a durable server. Any other request gets the plain demo, which keeps no threads.

    Whoever sets AGUI_DURABLE or credentials has chosen how the demo is served, and gets no people.
    """

    def __init__(self, model: Model | None = None) -> None:
        super().__init__(make_demo(model))
        self._staffed = None
        if not (self._authenticator.required or os.environ.get("AGUI_DURABLE", "").strip()):
            self._staffed = _ListingPeople(
                make_staffed_demo(model),
                durable=True,
                authenticate=self._person,
                load_caller={person.id: person for person in PEOPLE.values()}.get,
                auditors="role:manager",
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope) if scope["type"] == "http" else None
        if self._staffed and request and _key_of(request) in PEOPLE and self._has_people(request):
            await self._staffed(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    async def close(self) -> None:
        try:
            if self._staffed:
                await self._staffed.close()
        finally:
            await super().close()

    def _has_people(self, request: Request) -> bool:
        # Strangers who could all be the clerk would read each other's threads.
        return self._staffed is not None and browsers.is_local(request)

    async def _person(self, request: Request) -> Caller:
        browsers.refuse_rebinding(request, self._settings)  # Another site's page knows the keys too.
        return PEOPLE[_key_of(request)]


def _key_of(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""
