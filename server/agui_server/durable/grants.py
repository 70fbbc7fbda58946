"""The routes of remembered approvals."""

from starlette.requests import Request
from starlette.responses import Response

from agui.durable.views import GrantList
from agui.ledger.grants import Grants
from agui.runtime.run import Caller
from agui.runtime.source import Source
from agui.stores import Store
from agui_server.errors import HttpError
from agui_server.replies import json_reply


class GrantRoutes:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def list_grants(self, request: Request, caller: Caller, source: Source) -> Response:
        return json_reply(GrantList(grants=await Grants.of(self._store, source.name, caller.id).listed()))

    async def revoke_grant(self, request: Request, caller: Caller, source: Source) -> Response:
        if not await Grants.of(self._store, source.name, caller.id).revoke(request.path_params["grantId"]):
            raise HttpError(404, "unknown-grant", "This caller has no grant with this id.")
        return Response(status_code=204)
