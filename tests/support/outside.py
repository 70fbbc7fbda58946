"""An identity provider and a receiver of webhooks, on loopback."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from standardwebhooks import Webhook

WEBHOOK_SECRET = "whsec_" + "c2VjcmV0" * 5


class _Peer:
    """Answers each request with `status`, once `flowing` is set."""

    status = 200

    def __enter__(self):
        peer, self.flowing, self.requests = self, threading.Event(), []
        self.flowing.set()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body, status = self.rfile.read(int(self.headers.get("content-length", 0))), peer.status
                peer.requests.append((dict(self.headers), body, status))
                peer.flowing.wait(60)
                reply = peer.reply()
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self._server.shutdown()
        self._server.server_close()

    def reply(self):
        return b""


class Receiver(_Peer):
    @property
    def settings(self):
        return {"webhook_url": self.url, "webhook_secret": WEBHOOK_SECRET}

    def events(self, kind=None):
        """Those that it took, each checked by the specification's own library."""
        taken = [
            Webhook(WEBHOOK_SECRET).verify(body, headers) for headers, body, status in self.requests if status < 300
        ]
        return [event for event in taken if kind in (None, event["type"])]


class Provider(_Peer):
    def __init__(self):
        self.published = []
        self.rotate()

    @property
    def settings(self):
        return {"jwt_jwks_url": self.url, "jwt_issuer": "https://id.example.com/", "jwt_audience": "shop"}

    def rotate(self, algorithm="ES256"):
        is_rsa = algorithm == "RS256"
        self.key = rsa.generate_private_key(65537, 2048) if is_rsa else ec.generate_private_key(ec.SECP256R1())
        self.algorithm, self.key_id = algorithm, uuid.uuid4().hex
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True)
        self.published.append(public | {"kid": self.key_id, "use": "sig"})

    def reply(self):
        return json.dumps({"keys": self.published}).encode()

    def token(self, sub, *, key=None, algorithm=None, kid="", **claims):
        usual = {"sub": sub, "iss": "https://id.example.com/", "aud": "shop", "exp": time.time() + 3 * 86400}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        headers = None if kid is None else {"kid": kid or self.key_id}
        return jwt.encode(given, self.key if key is None else key or None, algorithm or self.algorithm, headers)


def variables(settings):
    return {f"AGUI_{name.upper()}": str(value) for name, value in settings.items()}
