"""Settings, and the .agui folder."""

import os
import shutil
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from inspect import signature
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from agui import Agent
from agui.models import ScriptedModel
from agui_server import Server, SetupError
from agui_server.local_state import keys_and_store
from agui_server.settings import Settings, read_settings
from tests.server.agents import echo
from tests.server.wire import SECRET
from tests.support.serving import ROOT

KEY_FILE = Path(".agui/secret.json")


def local_keys():
    return keys_and_store(Settings())[0]


def test_every_setting_is_an_argument_and_is_documented():
    manual = (ROOT / "docs/settings.md").read_text()
    for setting in fields(Settings):
        assert setting.name in signature(Server).parameters
        assert f"`AGUI_{setting.name.upper()}`" in manual


def test_an_argument_beats_its_variable_and_an_empty_variable_is_not_set(monkeypatch):
    monkeypatch.setenv("AGUI_SNAPSHOTS", "1")
    monkeypatch.setenv("AGUI_DIALECT", " TanStack ")
    monkeypatch.setenv("AGUI_SECRET", f"{'a' * 32}, {'b' * 32},\n")
    monkeypatch.setenv("AGUI_MAX_RUNS", "")
    settings = read_settings(snapshots=False)
    assert (settings.snapshots, settings.dialect, settings.max_runs) == (False, "tanstack", 10_000)
    assert settings.secret == ("a" * 32, "b" * 32)
    assert "aaaa" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("secret", "hunter2"),
        ("secret", f"{SECRET},hunter2"),
        ("store", "mysql://user:hunter2@localhost/db"),
        ("api_keys", "hunter2"),
        ("api_keys", "ann:,bob:hunter2"),
        ("api_keys", "ann:hunter2,bob:hunter2"),
        ("api_keys", ","),
        ("durable", "perhaps"),
        ("dialect", "klingon"),
        ("cors_origins", "app.example.com"),
        ("cors_origins", "https://app.example.com/chat"),
        ("cors_origins", "https://*.example.com"),
        ("cors_origins", "*,https://app.example.com"),
        ("max_body_bytes", "20MB"),
        ("max_runs", "0"),
        ("keep_alive", "nan"),
        ("shutdown_grace", "-1"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(monkeypatch, name, value):
    with pytest.raises(SetupError, match=f"^{name} "):
        Server(echo, **{name: value})
    monkeypatch.setenv(f"AGUI_{name.upper()}", value)
    with pytest.raises(SetupError, match=f"^AGUI_{name.upper()} ") as raised:
        Server(echo)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "settings", [{"api_keys": {}}, {"secret": b"s" * 32}, {"cors_origins": 1}, {"authenticate": 1}]
)
def test_an_argument_of_the_wrong_kind_is_named(settings):
    with pytest.raises(SetupError, match=f"^{next(iter(settings))} "):
        Server(echo, **settings)


def test_agents_must_be_servable_and_have_names_of_their_own():
    twin = Agent("echo", model=ScriptedModel("hi"))
    for agents, message in (((), "at least one"), ((echo, twin), "Two agents"), ((len,), "Cannot serve")):
        with pytest.raises(SetupError, match=message):
            Server(*agents)


def test_a_misspelt_variable_is_pointed_out(monkeypatch, caplog):
    monkeypatch.setenv("AGUI_CORS_ORIGIN", "https://app.example.com")
    monkeypatch.setenv("AGUI_PORT", "1")
    Server(echo)
    assert caplog.messages == ["AGUI_CORS_ORIGIN is not a setting of the server. Did you mean AGUI_CORS_ORIGINS?"]


def test_a_secret_without_a_store_brings_a_warning_and_both_need_no_folder(caplog):
    Server(echo, secret=SECRET, store="memory://")
    assert not caplog.messages
    assert not Path(".agui").exists()
    Server(echo, secret=SECRET)
    assert "AGUI_STORE is not" in caplog.text
    assert not KEY_FILE.exists()


def test_a_store_that_is_down_at_the_start_brings_a_warning(caplog):
    Path("file").touch()
    with TestClient(Server(echo, store="sqlite:///file/store.db")) as client:
        assert "AGUI_STORE is not available" in caplog.text
        assert client.get("/healthz").status_code == 503


def test_several_workers_cannot_keep_claims_in_memory(monkeypatch):
    monkeypatch.setenv("WEB_CONCURRENCY", "2")
    with pytest.raises(SetupError, match="memory://"):
        Server(echo, store="memory://")


def test_the_key_is_made_once_and_is_private():
    assert local_keys() == local_keys()
    assert stat.S_IMODE(KEY_FILE.stat().st_mode) == 0o600
    assert sorted(os.listdir(".agui")) == [".gitignore", "secret.json"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_the_folder_in_any_repository():
    subprocess.run(["git", "init", "-q"], check=True)
    local_keys()
    assert subprocess.check_output(["git", "status", "--porcelain", "-uall"]) == b""


def test_racing_starts_agree_on_one_key(monkeypatch):
    all_have_a_draft, link = threading.Barrier(8), os.link

    def link_together(draft, path):
        all_have_a_draft.wait(30)
        link(draft, path)

    monkeypatch.setattr(os, "link", link_together)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: local_keys(), range(8)))) == 1


def test_the_frozen_key_file_is_read():
    KEY_FILE.parent.mkdir()
    shutil.copy(Path(__file__).parent / "samples/secret-v1.json", KEY_FILE)
    assert local_keys() == ("frozen-sample-key-of-version-one-0123456789",)


@pytest.mark.parametrize(
    ("text", "message"), [("", "damaged"), ('{"v": 1, "keys": ["short"]}', "damaged"), ('{"v": 2}', "newer version")]
)
def test_an_unreadable_key_file_is_never_replaced(text, message):
    KEY_FILE.parent.mkdir()
    KEY_FILE.write_text(text)
    with pytest.raises(SetupError, match=message):
        local_keys()
    assert KEY_FILE.read_text() == text


def test_a_folder_that_cannot_be_made_names_the_way_out():
    Path(".agui").touch()
    with pytest.raises(SetupError, match="AGUI_SECRET and AGUI_STORE"):
        local_keys()
