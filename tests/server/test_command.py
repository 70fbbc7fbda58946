"""The `agui` command, as a real process."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agui._version import __version__
from tests.server.wire import EVERYTHING, answer, ask, http, run, text_of
from tests.support.serving import AGUI, PATIENCE, environment, serving, wait_until

SAYS = """
async def {name}(input):
    yield {{"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": {text}}}
"""


def agui(*arguments, env=None):
    return subprocess.run([*AGUI, *arguments], env=environment(env), capture_output=True, text=True, timeout=PATIENCE)


def test_version_and_help():
    assert agui("--version").stdout == f"agui {__version__}\n"
    assert "proxy" in agui("--help").stdout
    assert "--workers" in agui("serve", "--help").stdout
    assert "--workers" in agui("proxy", "--help").stdout
    assert agui().returncode == agui("nonsense").returncode == 2


def test_serving_the_demo_loads_nothing_heavy():
    script = (
        "import sys, agui_server.commands.serve as serve, agui_server.demo as demo; serve.Server(demo.make_demo());"
        "print(*{'aiohttp', 'jsonschema', 'redis', 'fastapi', 'pydantic_ai', 'langgraph', 'agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True).strip() == ""


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["serve", "missing.py:agent"], {}, "There is no file"),
        (["serve", "missing.module:agent"], {}, "There is no module 'missing.module'"),
        (["serve", "app.py:agnet"], {}, "has no 'agnet'. Try app.py:one or app.py:two"),
        (["serve", "app.py"], {}, "Say what to serve"),
        (["serve", "app.py:number"], {}, "Cannot serve number of type int"),
        (["serve", "broken:agent"], {}, "No module named 'not_installed'"),
        (["serve", "http://127.0.0.1:1/"], {}, "agui proxy URL"),
        (["serve", "app.py:one", "--model", "m"], {}, "--model is for the demo"),
        (["serve", "--reload", "--workers", "2"], {}, "--reload runs one worker"),
        (["serve", "--workers", "2"], {"AGUI_STORE": "memory://"}, "2 workers cannot share"),
        (["serve"], {"AGUI_SECRET": "short"}, "AGUI_SECRET needs keys of at least 32"),
        (["serve"], {"AGUI_LOG_LEVEL": "loud"}, "AGUI_LOG_LEVEL"),
        (["proxy", "not a url"], {}, "URL"),
        (["proxy", "http://127.0.0.1:1/", "--header", "oops"], {}, "NAME: VALUE"),
    ],
)
def test_a_mistake_is_explained(arguments, env, message):
    Path("app.py").write_text(SAYS.format(name="one", text=1) + SAYS.format(name="two", text=2) + "number = 3")
    Path("broken.py").write_text("import not_installed")
    result = agui(*arguments, "--port", "0", env=env)
    assert result.returncode == 2
    assert message in result.stderr
    assert "agui_server/" not in result.stderr


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = agui("serve", env={"AGUI_PORT": taken.getsockname()[1]})
    assert result.returncode == 2
    assert "is in use" in result.stderr


def test_files_of_one_name_are_served_side_by_side_and_import_their_neighbours(tmp_path):
    for name in ("first", "second"):
        Path(name).mkdir()
        Path(name, f"{name}_words.py").write_text(f"WORD = {name!r}")
        Path(name, "app.py").write_text(f"from {name}_words import WORD" + SAYS.format(name=name, text="WORD"))
    with serving("first/app.py:first", "second/app.py", "--no-playground", folder=tmp_path) as served:
        for name in ("first", "second"):
            assert served.agent_url(name) in served.output()
            assert text_of(run(served.agent_url(name), ask())) == name
        assert http.get(served.url).status_code == 404


def test_a_target_that_is_a_server_keeps_its_authentication_and_gets_the_playground():
    source = """
        from agui_server import Server
        from tests.server.agents import echo as agent
        server = Server(agent, authenticate=lambda request: None)
    """
    with serving("app.py", source=source) as served:
        assert http.post(served.agent_url("echo"), json=ask()).status_code == 401
        assert http.get(served.url).headers["content-type"].startswith("text/html")


def test_workers_share_the_key_and_run_an_approved_tool_once():
    with serving(EVERYTHING, "--workers", 2) as served, ThreadPoolExecutor(6) as pool:
        pids = set()

        def both_answer():
            pids.update(pool.map(lambda _: text_of(run(served.agent_url("pid"), ask())), range(6)))
            return len(pids) == 2

        wait_until(both_answer, "both workers")
        body = ask("pay")
        resume = answer(body, run(served.agent_url("desk"), body))
        replies = pool.map(lambda _: text_of(run(served.agent_url("desk"), resume)), range(12))
        assert set(replies) == {"Result: paid for anonymous with None"}
        assert (served.folder / "pay.began").read_text() == "\n"
        assert served.stop() == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_every_worker_collects_garbage_as_rarely_as_the_one_that_is_measured(workers):
    source = SAYS.format(name="says", text="str(__import__('gc').get_threshold()[0])")
    with serving("app.py:says", "--workers", workers, source=source) as served:
        assert text_of(run(served.agent_url("says"), ask())) == "10000"


def test_reload_serves_the_edited_file_and_outlives_a_broken_one():
    with serving("app.py:says", "--reload", source=SAYS.format(name="says", text="'old'")) as served:

        def save_until(text, condition):
            # The watcher misses an edit made before its first look.
            def saved():
                reloads = served.output().count("Reloading")
                if reloads == before:
                    (served.folder / "app.py").write_text(text)
                return reloads > before

            before = served.output().count("Reloading")
            wait_until(saved, "a reload")
            wait_until(condition, "the edit to show")

        assert text_of(run(served.agent_url("says"), ask())) == "old"
        save_until("def (", lambda: "SyntaxError" in served.output())
        save_until(
            SAYS.format(name="says", text="'newer'"), lambda: text_of(run(served.agent_url("says"), ask())) == "newer"
        )
        assert served.stop() == 0


def test_the_proxy_sends_its_headers_upstream():
    with serving(EVERYTHING, env={"AGUI_API_KEYS": "proxy:one,ann:two"}) as upstream:
        arguments, command = (upstream.agent_url("echo"), "--name", "front"), (*AGUI, "proxy")
        with serving(*arguments, command=command, env={"AGUI_UPSTREAM_HEADERS": "Authorization: Bearer one"}) as proxy:
            assert text_of(run(proxy.agent_url("front"), ask())) == "proxy said hi"
        with serving(*arguments, "--forward-header", "Authorization", command=command) as proxy:
            events = run(proxy.agent_url("front"), ask(), headers={"Authorization": "Bearer two"})
            assert text_of(events) == "ann said hi"


def test_scenarios_are_listed_and_sent_byte_for_byte():
    from agui.conformance import scenarios
    from agui.protocol.reading import read_input

    with serving("--scenarios") as served:
        listed = {agent["name"] for agent in http.get(f"{served.url}/agents").json()["agents"]}
        assert listed == {*scenarios.streams(), *(agent.name for agent in scenarios.agents())}
        for name, stream in scenarios.streams().items():
            body = ask()
            assert http.post(served.agent_url(name), json=body).content == stream.render(read_input(body))
        assert run(served.agent_url(scenarios.agents()[0].name), ask())[0]["type"] == "RUN_STARTED"
