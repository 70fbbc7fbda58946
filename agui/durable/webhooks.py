"""Sends one message as Standard Webhooks has it: the body as JSON, and its id, the time and a signature in headers."""

import base64
import hmac
import time
from collections.abc import Sequence
from urllib.parse import urlencode

from agui._http import Endpoint
from agui.durable.outbox import NotDone
from agui.protocol import codec
from agui.protocol.wire import JsonObject

TIMEOUT_SECONDS = 10.0


class Webhook:
    def __init__(self, url: str, keys: Sequence[bytes], public_url: str | None) -> None:
        self._endpoint = Endpoint(url, {"accept": "*/*"}, timeout=TIMEOUT_SECONDS, connect_timeout=TIMEOUT_SECONDS)
        self._keys = keys
        # Never from a request's Host header, with which a requester could send approvers to a page of their own.
        self._page = f"{public_url or ''}/"

    async def send(self, job_id: str, event: JsonObject) -> None:
        import aiohttp

        item = event["data"]
        link = f"{self._page}?{urlencode({'agent': item['agent'], 'item': item['id']})}"
        body, name, now = codec.dumps(event | {"data": item | {"link": link}}), f"msg_{job_id}", str(int(time.time()))
        digests = [hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256") for key in self._keys]
        signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
        headers = {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": signatures}
        try:
            async with await self._endpoint.post(body, headers) as response:
                if not 200 <= response.status < 300:
                    raise NotDone(f"the receiver answered HTTP {response.status}")
        except aiohttp.ClientError as error:
            raise NotDone(str(error) or type(error).__name__) from None

    async def close(self) -> None:
        await self._endpoint.close()
