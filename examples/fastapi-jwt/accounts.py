"""Users, their passwords and their tokens. In a real app the users come from a database."""

import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import jwt

# Without JWT_SECRET, a restart logs everyone out, and workers do not accept each other's tokens.
SECRET = os.environ.get("JWT_SECRET") or secrets.token_urlsafe(32)
LIFETIME = timedelta(hours=1)


@dataclass(frozen=True)
class User:
    name: str
    orders: dict[str, int]
    salt: bytes
    password_hash: bytes


def _hash(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(errors="replace"), salt=salt, n=2**14, r=8, p=1)


def _user(name: str, password: str, orders: dict[str, int]) -> User:
    salt = secrets.token_bytes(16)
    return User(name, orders, salt, _hash(password, salt))


USERS = {
    "ann": _user("ann", "ann-password", {"A1": 40}),
    "bob": _user("bob", "bob-password", {"B2": 85}),
}


def issue_token(name: str, password: str) -> str | None:
    user = USERS.get(name)
    given = _hash(password, user.salt if user else b"")  # an unknown name takes as long as a known one
    if user is None or not hmac.compare_digest(given, user.password_hash):
        return None
    return jwt.encode({"sub": name, "exp": datetime.now(UTC) + LIFETIME}, SECRET, algorithm="HS256")


def user_of(token: str) -> User | None:
    try:
        claims = jwt.decode(token, SECRET, algorithms=["HS256"], options={"require": ["sub", "exp"]})
    except jwt.InvalidTokenError:
        return None
    return USERS.get(claims["sub"])
