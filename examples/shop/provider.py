"""Stands in for an identity provider: it publishes a key, and gives anyone the token of anyone on the staff."""

import secrets
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

STAFF = {"cleo": ["clerk"], "meg": ["manager"], "max": ["manager"], "audrey": ["auditor"]}
KEY, KEY_ID = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(8)


async def keys(request: Request) -> Response:
    public = jwt.get_algorithm_by_name("ES256").to_jwk(KEY.public_key(), as_dict=True)
    return JSONResponse({"keys": [{**public, "kid": KEY_ID}]})


async def token(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in STAFF:
        return PlainTextResponse(f"The staff are {', '.join(STAFF)}.", 404)
    claims = {"sub": name, "roles": STAFF[name], "iss": "shop-login", "aud": "shop", "exp": int(time.time()) + 3600}
    return PlainTextResponse(jwt.encode(claims, KEY, "ES256", {"kid": KEY_ID}))


app = Starlette(routes=[Route("/keys", keys), Route("/token/{name}", token)])
