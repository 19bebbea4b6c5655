import collections
import gc
import os
import warnings

import pytest

# Graphs are webs of small objects, and the default threshold spends much of the run searching them.
gc.set_threshold(100_000, 20, 50)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case of the costly tests too")


def pytest_collection_modifyitems(config, items):
    """Each case of a costly test exports and loads a graph, so by default only some run."""
    if config.getoption("--full"):
        return
    seen, kept, left = collections.Counter(), [], []
    for item in items:
        sampled, test = item.get_closest_marker("sampled"), item.nodeid.partition("[")[0]
        passed_over = item.get_closest_marker("full") or (sampled and seen[test] % sampled.args[0])
        (left if passed_over else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left)
    items[:] = kept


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
