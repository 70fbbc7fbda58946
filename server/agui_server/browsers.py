"""Keeps other web sites from using a visitor's browser against the server."""

import inspect
import ipaddress
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp

from agui_server.errors import HttpError
from agui_server.settings import Settings

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_UNREGISTRABLE_SUFFIXES = (".localhost", ".internal")


def is_loopback(host: str) -> bool:
    address = _ip_address(host.removeprefix("::ffff:"))
    return host == "localhost" if address is None else address.is_loopback


def is_local(request: Request) -> bool:
    """From this machine, and not passed on by a proxy."""
    is_passed_on = any(map(request.headers.get, _PROXY_HEADERS))
    return request.client is not None and is_loopback(request.client.host) and not is_passed_on


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def is_json(kind: str) -> bool:
    return kind == "application/json" or (kind.startswith("application/") and kind.endswith("+json"))


def refuse_cross_site(request: Request, settings: Settings) -> None:
    """Refuse what a page of another site can post without asking first: a form, or a fetch that looks like one.

    A browser sends JSON across origins only after a CORS preflight, so that decision stays with whoever answers
    preflights: this server, the application around it, or a gateway. Origin is not compared with Host, which proxies
    rewrite.
    """
    if request.method in _SAFE_METHODS or is_json(media_type(request)):
        return
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    from_browser = origin is not None or site is not None
    if from_browser and site != "same-origin" and origin not in settings.cors_origins:
        raise HttpError(403, "cross-site-request", "A request from a web page needs Content-Type: application/json")


def refuse_rebinding(request: Request, settings: Settings) -> None:
    """Refuse a page that reaches an open loopback server by pointing its own DNS name at 127.0.0.1.

    Such a request carries a public name with the very port that we listen on. One that came through a reverse proxy
    carries our address, or the proxy's port.
    """
    address, port = request.scope.get("server") or ("", None)
    if (host := request.headers.get("host", "")) == f"{address}:{port}":
        return
    try:
        asked = urlsplit("//" + host)
        name, asked_port = (asked.hostname or "").rstrip("."), asked.port or 80
    except ValueError:
        raise HttpError(400, "host-not-allowed", "The Host header is malformed") from None
    if name == address or asked_port != port or not is_loopback(address):
        return
    if "." not in name or name.endswith(_UNREGISTRABLE_SUFFIXES) or _ip_address(name):
        return
    if name not in settings.allowed_hosts and "*" not in settings.allowed_hosts:
        raise HttpError(
            403,
            "host-not-allowed",
            "This server has no authentication, so it answers only to local names. Add this one to AGUI_ALLOWED_HOSTS.",
        )


def with_cors(app: ASGIApp, settings: Settings) -> ASGIApp:
    if not settings.cors_origins:
        return app
    from starlette.middleware.cors import CORSMiddleware

    listed = "*" not in settings.cors_origins
    # Starlette has had this option since 0.51.
    known = "allow_private_network" in inspect.signature(CORSMiddleware).parameters
    private_network: dict[str, Any] = {"allow_private_network": listed} if known else {}
    return CORSMiddleware(
        app,
        allow_origins=settings.cors_origins,
        allow_methods=("GET", "POST", "PATCH", "DELETE"),
        allow_headers=("*",),
        allow_credentials=listed,
        expose_headers=("Retry-After",),
        **private_network,
    )
