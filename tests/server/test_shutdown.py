"""SIGTERM, under our command and under a user's own uvicorn, where a mounted server gets no lifespan events."""

import socket
import sys
from contextlib import contextmanager

import pytest

from tests.server.wire import EVERYTHING, answer, ask, open_stream, post_without_reading, run, text_of
from tests.support.serving import serving, wait_until

MOUNTED = """
    from fastapi import FastAPI
    from agui_server import Server
    from tests.server.agents import everything

    app = FastAPI()

    @app.middleware("http")
    async def passes_every_send_through_a_queue(request, call_next):
        return await call_next(request)

    app.mount("/", Server(*everything))
"""


@contextmanager
def serving_in(host, env=None):
    if host == "uvicorn":
        manager = serving("app:app", source=MOUNTED, env=env, command=(sys.executable, "-m", "uvicorn"))
    else:
        manager = serving(EVERYTHING, "--workers", 2 if host == "workers" else 1, env=env)
    with manager as served:
        yield served


def hold_a_payment(served):
    """The resume that approves a payment, which will not end until the file hold is removed."""
    (served.folder / "hold").touch()
    body = ask("pay")
    return answer(body, run(served.agent_url("desk"), body))


def is_closed(served):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", served.port)) != 0


@pytest.mark.parametrize("host", ["command", "workers", "uvicorn"])
def test_open_streams_get_a_terminal_event(host):
    with serving_in(host) as served, open_stream(served.agent_url("gated"), ask()) as rest:
        served.terminate()
        events = list(rest)
        assert [event["type"] for event in events] == ["TEXT_MESSAGE_END", "RUN_ERROR"]
        assert events[-1]["code"] == "shutting-down"
        served.wait()
        assert "Traceback" not in served.output()


@pytest.mark.parametrize("host", ["command", "uvicorn"])
def test_a_claimed_tool_finishes_though_its_client_left_and_is_not_run_again(host):
    with serving_in(host) as served:
        resume = hold_a_payment(served)
        with open_stream(served.agent_url("desk"), resume, until="RUN_STARTED"):
            wait_until((served.folder / "pay.began").exists)
        with open_stream(served.agent_url("gated"), ask()) as witness:
            served.terminate()
            assert list(witness)[-1]["code"] == "shutting-down"
        wait_until(lambda: is_closed(served))
        assert served.process.poll() is None
        (served.folder / "hold").unlink()
        served.wait()
        served.start()
        assert text_of(run(served.agent_url("desk"), resume)).startswith("Result: paid")
        assert (served.folder / "pay.began").read_text() == "\n"


@pytest.mark.parametrize("host", ["command", "uvicorn"])
def test_the_process_exits_when_a_tool_outlasts_the_grace_period(host):
    with serving_in(host, {"AGUI_SHUTDOWN_GRACE": 0.3}) as served:
        with open_stream(served.agent_url("desk"), hold_a_payment(served), until="RUN_STARTED") as rest:
            wait_until((served.folder / "pay.began").exists)
            served.terminate()
            assert list(rest)[-1]["code"] == "shutting-down"
        served.wait()
        assert not (served.folder / "pay.ended").exists()


def test_a_stalled_reader_does_not_hold_the_exit_back():
    patient = {"AGUI_CLIENT_TIMEOUT": 3600, "AGUI_SHUTDOWN_GRACE": 3600}
    with serving_in("command", patient) as served, post_without_reading(served, "flood", ask()) as connection:
        connection.recv(1)
        served.stop()
        assert "Traceback" not in served.output()
