import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def no_outside_settings():
    """A developer's own settings and keys must not reach the servers and models under test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AGUI_", "OPENAI_", "ANTHROPIC_")) and not name.startswith("AGUI_TEST_"):
                patch.delenv(name)
        yield


def fail_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A test may not be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))
