import sys

import pytest

from agui.stores import MemoryStore, PostgresStore, RedisStore, open_store


def test_each_form_opens_without_io(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert isinstance(open_store("memory://"), MemoryStore)
    assert isinstance(open_store("valkey://127.0.0.1:1/0"), RedisStore)
    for scheme in ("postgresql", "postgres", "postgresql+asyncpg", "PostgreSQL+psycopg"):
        assert isinstance(open_store(f"{scheme}://u:p@127.0.0.1:1,[::1]:2/db"), PostgresStore)
    assert open_store("sqlite:///data/a.db").path == tmp_path / "data/a.db"
    assert open_store(f"sqlite:///{tmp_path}/b.db").path == tmp_path / "b.db"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        *("", "a.db", "sqlite://a.db", "sqlite:///", "sqlite:///:memory:", "pg://u:hunter2@h"),
        *("redis://u:hunter2/x@h", "postgresql://u:hunter2/x@h", "postgresql://u:hunter2@h/db?schema=a%22b"),
    ],
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(ValueError, match=r"memory://|percent-encoded|schema must") as error:
        open_store(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("driver", "extra"), [("redis", "redis"), ("asyncpg", "postgres")])
def test_a_missing_extra_is_named(monkeypatch, driver, extra):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(ImportError, match=f"'{extra}' extra"):
        open_store(f"{extra}://127.0.0.1:1")
