"""Serves the page's files, under a policy that lets them load nothing else."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from agui_server.replies import error_reply

_FOLDER = Path(__file__).parent

# Not `mimetypes`: on Windows it reads the registry, which may call a module text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",  # another site must not lay its own button over "Approve"
    "require-trusted-types-for 'script'",  # with no policy allowed, the browser refuses to parse any string as HTML
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _File(NamedTuple):
    body: bytes
    media_type: str
    etag: str


def routes() -> list[BaseRoute]:
    """The page at `/` and its assets. They hold no data, so they need no credentials."""
    return [Route("/", _page, name="playground"), Route("/playground/{name:path}", _asset, name="playground_asset")]


async def _page(request: Request) -> Response:
    return _reply(request, _read(_FOLDER / "index.html"))


async def _asset(request: Request) -> Response:
    path = _assets().get(request.path_params["name"])
    if path is None:
        return error_reply(HTTPException(404))
    return _reply(request, _read(path))


def _reply(request: Request, file: _File) -> Response:
    headers = {**_HEADERS, "ETag": file.etag}
    if file.etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(file.body, media_type=file.media_type, headers=headers)


@cache
def _assets() -> dict[str, Path]:
    """By name. A request only picks from this list, so it can name no other file."""
    root = _FOLDER / "assets"
    return {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.suffix in _MEDIA_TYPES}


@cache
def _read(path: Path) -> _File:
    body = path.read_bytes()
    return _File(body, _MEDIA_TYPES[path.suffix], f'"{hashlib.sha256(body).hexdigest()[:20]}"')
