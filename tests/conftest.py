"""What every pytest folder shares: the program under test, and the rule for absent data."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "bench"))

from harness.locations import UnavailableError, shared_data
from harness.program import Program


def pytest_configure(config):
    # Most tests calibrate on little, to be quick.
    config.addinivalue_line("filterwarnings", "ignore:.* calibration samples? (is|are) too few")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a parametrized fixture go to one worker, which then makes it once."""
    for item in items:
        call = getattr(item, "callspec", None)
        shared_fixtures = [name for name in ("trial", "subject") if call and name in call.params]
        for name in shared_fixtures:
            item.add_marker(pytest.mark.xdist_group(f"{name}{call.indices[name]}"))


def pytest_runtest_logreport(report):
    """Says at once what has failed. The details follow at the suite's end."""
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\nFAILED {report.nodeid}", file=sys.__stderr__, flush=True)


@pytest.fixture(scope="session")
def requant():
    """`requant("inspect", path)` gives the finished process, and `requant.json(...)` its report.

    A failure raises, unless `check=False`. `env` adds variables.
    """
    return Program()


@pytest.fixture(scope="session")
def shared():
    """`shared("mxnet/symbols")` is that path in the data folder beside the checkout."""
    return shared_data


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def skip_without_data():
    """Absent outside data skips a test, except in CI, where a skip would go unnoticed."""
    try:
        return (yield)
    except UnavailableError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from skip_without_data())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from skip_without_data())
