"""Two real servers on one PostgreSQL, one of them through PgBouncer."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.durable.replicas import SETTINGS, TARGET, call
from tests.durable.shop import notes
from tests.server.wire import answer, ask, events_of, http
from tests.support.postgres_server import PgBouncer, PostgresServer
from tests.support.serving import ROOT, serving, wait_until


def test_an_approval_outlives_a_crash_runs_once_and_can_be_read_with_sql(tmp_path):
    with (
        PostgresServer() as postgres,
        PgBouncer(postgres) as pooler,
        serving(TARGET, env=SETTINGS | {"AGUI_STORE": postgres.url}, folder=tmp_path) as one,
        serving(TARGET, env=SETTINGS | {"AGUI_STORE": pooler.url}, folder=tmp_path) as other,
    ):
        body = ask("pay A-17")
        resume = answer(body, events_of(call(one, "POST", "shop", body)))
        postgres.kill()
        assert http.get(f"{one.url}/healthz").status_code == 503
        postgres.start()
        wait_until(lambda: all(http.get(f"{served.url}/healthz").status_code == 200 for served in (one, other)))

        def results(served):
            events = events_of(call(served, "POST", "shop", {**resume, "runId": uuid.uuid4().hex}))
            return [event["content"] for event in events if event["type"] == "TOOL_CALL_RESULT"]

        with ThreadPoolExecutor(10) as pool:
            assert list(pool.map(results, [one, other] * 5)) == [["paid for ann with None, allowed by ann: A-17"]] * 10
        assert notes("ran", tmp_path) == ["A-17"]
        query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/stores.md").read_text(), re.DOTALL)[1]
        (row,) = postgres.sql(query)
        assert row.split("|")[1:] == ["ann", "ann", "pay", "t", '{"order": "A-17"}']
