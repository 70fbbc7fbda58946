"""Taking a database's URL apart. It may name several hosts, and no error repeats it, since it may hold a password."""

from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Url(NamedTuple):
    scheme: str
    netloc: str
    hosts: list[tuple[str, int | None]]
    path: str
    options: dict[str, str]


def split_url(url: str, database: str) -> Url:
    scheme, _, rest = url.partition("://")
    address, _, query = rest.partition("?")
    netloc, slash, path = address.partition("/")
    try:
        hosts = [urlsplit(f"//{host}") for host in netloc.rpartition("@")[2].split(",")]
        found = [(host.hostname or "localhost", host.port) for host in hosts]
    except ValueError:
        raise ValueError(f"The {database} URL has no valid port; a password must be percent-encoded") from None
    return Url(scheme.lower(), netloc, found, slash + path, dict(parse_qsl(query)))
