"""A local Ray with two workers. `./dev test` runs this folder where there is only loopback."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.locations import UnavailableError

os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_DATA_DISABLE_PROGRESS_BARS="1")


@pytest.fixture(scope="session", autouse=True)
def cluster():
    # Ray listens on every address, and asks the clouds' metadata servers where it is.
    tables = [path.read_text() for path in Path("/proc/net").glob("*route")]
    if any({"lo", "Iface"}.isdisjoint(line.split()) for line in "".join(tables).splitlines()):
        raise UnavailableError("needs the network namespace that ./dev test makes with unshare")
    import ray

    folder = tempfile.mkdtemp(prefix="ray")  # A short path, since it holds sockets.
    ray.init(
        address="local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    yield
    ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)
