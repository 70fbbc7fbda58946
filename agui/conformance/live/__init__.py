"""The live check: requests against a running server or an ASGI app."""
