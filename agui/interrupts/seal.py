"""The seal: an interrupt id that only this server can make or read.

    agui1.<tag of the call id>.<base64url(nonce + AES-256-GCM(form byte + JSON, deflated if that is shorter))>

The agent, caller and thread are not inside. They are associated data, so the seal opens only for the same three.
"""

import base64
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypedDict

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from agui._replace import replace
from agui.interrupts.hashing import base64url, digest
from agui.interrupts.packing import pack_details, unpack_details
from agui.interrupts.pause import Call, Pause
from agui.protocol import codec

PREFIX = "agui1"
MIN_KEY_LENGTH = 32
MAX_SEAL_LENGTH = 65_536
"""The longest interrupt id that every client is known to send back."""
MAX_UNPACKED_BYTES = 1_000_000

_NO_CALL = "0"
_NONCE_BYTES = 12
_WORTH_DEFLATING = 250
_PLAIN, _DEFLATED = b"j", b"z"


class SealTooLarge(Exception):
    pass


class Scope(NamedTuple):
    """What a seal is bound to, and what records are filed under."""

    agent: str
    caller: str
    thread: str


class Shared(TypedDict, total=False):
    """What a whole batch carries, in its first seal."""

    carry: Any
    pending: list[list[str]]
    held: list[list[str]]
    inner: dict[str, bool]
    state: Any
    trace: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Seal:
    pause: Pause
    """A token has only a digest of its anchor's arguments. They are empty until the seal is `anchored`."""
    run_id: str
    batch: str
    index: int
    size: int
    argument_digests: Sequence[str] = ()
    """The anchor's arguments. After an edit there are two forms, as the client may hold either."""
    shared: Shared = field(default_factory=Shared)
    shown: str = ""
    """`Votes.shown` at the time: which edit the person who holds it was shown, if any."""

    def anchored(self, arguments: str) -> Self:
        pause = self.pause
        if pause.root:
            return replace(self, pause=replace(pause, root=pause.root._replace(arguments=arguments)))
        return replace(self, pause=replace(pause, call=pause.call and pause.call._replace(arguments=arguments)))

    @property
    def key(self) -> str:
        """The name under which the answer's work is recorded."""
        return self.pause.call.id if self.pause.call else f"{self.batch}:{self.index}"


def argument_digest(arguments: str) -> str:
    return digest(arguments or "{}")


def call_tag(call_id: str) -> str:
    return digest(call_id, size=6)


def tag_of(token: str) -> str | None:
    """The tag of the call that a token names, readable even if the token does not open."""
    parts = token.split(".", 2)
    return parts[1] if len(parts) == 3 else None


class Sealer:
    """The first key seals and all of them open, so that keys can be rotated."""

    def __init__(self, keys: Sequence[str]) -> None:
        if isinstance(keys, str) or not keys or any(len(key) < MIN_KEY_LENGTH for key in keys):
            raise ValueError(f"the secret must be one or more keys of at least {MIN_KEY_LENGTH} characters each")
        self._ciphers = [
            AESGCM(HKDF(SHA256(), 32, salt=None, info=b"agui seal 1").derive(key.encode())) for key in keys
        ]

    def seal(self, seal: Seal, scope: Scope) -> str:
        pause, anchor = seal.pause, seal.pause.anchor
        details = pack_details(pause, with_prompt=not pause.derived)
        if seal.shared:
            details["s"] = seal.shared
        if seal.shown:
            details["w"] = seal.shown
        named = [anchor.id, anchor.name, *seal.argument_digests] if anchor else []
        text = codec.dumps(
            [seal.run_id, seal.batch, seal.index, seal.size, pause.issued, pause.version, named, details]
        )
        if len(text) > MAX_UNPACKED_BYTES:
            raise SealTooLarge(f"it would carry {len(text):,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}")
        head = f"{PREFIX}.{call_tag(anchor.id) if anchor else _NO_CALL}."
        body = _PLAIN + text
        if len(text) > _WORTH_DEFLATING:
            body = min(body, _DEFLATED + zlib.compress(text, wbits=-15), key=len)
        nonce = os.urandom(_NONCE_BYTES)
        token = head + base64url(nonce + self._ciphers[0].encrypt(nonce, body, _associated(head, scope)))
        if len(token) > MAX_SEAL_LENGTH:
            raise SealTooLarge(f"its id would have {len(token):,} characters, and the limit is {MAX_SEAL_LENGTH:,}")
        return token

    def open(self, token: str, scope: Scope) -> Seal | None:
        """The seal's content, or None unless one of our keys made exactly this token for this scope."""
        body = self._decrypt(token, scope)
        if body is None:
            return None
        text = zlib.decompress(body[1:], wbits=-15) if body[:1] == _DEFLATED else body[1:]
        # Ours and authentic, so the depth limit on outside input does not apply.
        run_id, batch, index, size, issued, version, named, details = codec.loads_exact(text)
        anchor = Call(named[0], named[1], "") if named else None
        return Seal(
            pause=unpack_details(details, anchor, version=version, issued=issued, batch=batch),
            run_id=run_id,
            batch=batch,
            index=index,
            size=size,
            argument_digests=named[2:],
            shared=details.get("s", {}),
            shown=details.get("w", ""),
        )

    def _decrypt(self, token: str, scope: Scope) -> bytes | None:
        if len(token) > MAX_SEAL_LENGTH or not token.startswith(f"{PREFIX}.") or not token.isascii():
            return None
        head, dot, encoded = token.rpartition(".")
        try:
            raw = base64.urlsafe_b64decode(encoded + "=" * (-len(encoded) % 4))
        except ValueError:
            return None
        # The decoder forgives stray characters and spare bits, which would give one seal many spellings.
        if base64url(raw) != encoded or len(raw) <= _NONCE_BYTES:
            return None
        for cipher in self._ciphers:
            try:
                return cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], _associated(head + dot, scope))
            except InvalidTag:
                continue
        return None


def _associated(head: str, scope: Scope) -> bytes:
    return f"[{','.join(map(json.dumps, (head, *scope)))}]".encode()
