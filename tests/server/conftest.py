import os

import pytest


@pytest.fixture(autouse=True)
def own_folder_and_no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("AGUI_") or name == "WEB_CONCURRENCY":
            monkeypatch.delenv(name)
