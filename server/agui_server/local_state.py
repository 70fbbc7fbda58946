"""The .agui folder, which holds the sealing key and the store of a server that was given neither."""

import json
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from agui.stores import SQLiteStore, Store
from agui_server.errors import SetupError
from agui_server.logs import logger
from agui_server.settings import MIN_KEY_CHARACTERS, Settings

FOLDER = ".agui"
KEY_FILE = "secret.json"
KEY_FILE_VERSION = 1
STORE_FILE = "store.db"


def keys_and_store(settings: Settings) -> tuple[tuple[str, ...], Store]:
    """The configured keys and store, with those of the working folder's .agui in place of any that is not set."""
    keys, store = settings.secret, settings.store
    if keys is not None and store is not None:
        return keys, store
    if keys is not None:
        logger.warning(
            "AGUI_SECRET is set but AGUI_STORE is not, so claims are kept in %s/ on this machine. "
            "Replicas that share the secret must share one store, or each of them can run an approved tool.",
            FOLDER,
        )
    folder = Path(FOLDER).absolute()
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        _create_once(folder / ".gitignore", "*\n")
        keys = keys or _load_keys(folder / KEY_FILE)
    except OSError as error:
        raise SetupError(
            f"Cannot use {folder}: {error.strerror}. Start in a writable folder, or set AGUI_SECRET and AGUI_STORE."
        ) from None
    return keys, SQLiteStore(folder / STORE_FILE) if store is None else store


def _load_keys(path: Path) -> tuple[str, ...]:
    _create_once(path, json.dumps({"v": KEY_FILE_VERSION, "keys": [secrets.token_urlsafe(32)]}) + "\n")
    try:
        stored = json.loads(path.read_bytes())
    except ValueError:
        stored = None
    match stored:
        case {"v": int(version)} if version > KEY_FILE_VERSION:
            raise SetupError(f"{path} was written by a newer version of agui. Upgrade, or set AGUI_SECRET.")
        case {"v": 1, "keys": [_, *_] as keys} if all(
            isinstance(k, str) and len(k) >= MIN_KEY_CHARACTERS for k in keys
        ):
            return tuple(keys)
    raise SetupError(
        f"{path} is damaged. Restore it, set AGUI_SECRET, or delete it to get a new key, which voids open pauses."
    )


def _create_once(path: Path, text: str) -> None:
    """Make a file of mode 0600 appear whole. When workers race, the first one's text stands."""
    if path.exists():
        return
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        try:
            os.link(draft, path)
        except OSError:
            if not path.exists():  # a file system without hard links
                os.rename(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
