import gc
import os
import warnings

import pytest

# Graphs are webs of small objects, and the default threshold spends much of the run searching them.
gc.set_threshold(100_000, 20, 50)


@pytest.fixture(scope="session")
def node_cases():
    """The cases that the onnx package generates for back ends."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


def _refuse_skip(report):
    """CI installs every optional dependency and sets this variable, so there a skip is a failure."""
    if report.skipped and os.environ.get("SCATTERFUNCS_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr}"
    return report
