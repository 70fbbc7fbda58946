"""Names as bytes. They are built from clients' ids, which may hold NULs and lone surrogates."""


def to_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def from_bytes(name: bytes) -> str:
    return name.decode("utf-8", "surrogatepass")
