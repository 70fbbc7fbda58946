"""The whole path with nothing but the required dependencies, which `make floors` runs on their oldest versions."""

import pytest

from tests.release.pauses import KINDS, Tab


@pytest.mark.parametrize("durable", [0, 1])
async def test_each_kind_of_pause_is_answered_on_another_replica_and_runs_once(shop, settings, durable):
    env = settings | {"AGUI_DURABLE": durable}
    with shop.serve(**env) as first, shop.serve(**env) as second:
        for kind in KINDS.values():
            tab = await Tab(kind).pause(first)
            assert shop.paid(tab) == list(kind.before)
            for replica in (second, first):
                assert ((await tab.answer(replica)).turn.outcome, shop.paid(tab)) == ("success", kind.total)
