"""requant installed outside the checkout, from what `./dev test` has built."""

import numpy as np
import pytest

from demo_model import copy_demo_model
from install_support import BUILD, built, new_environment, run


@pytest.fixture
def job(tmp_path):
    """A folder with a model and its data."""
    copy_demo_model(tmp_path)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((16, 1, 28, 28), np.float32))
    return tmp_path


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """What `cmake --install` wrote, and then moved, so that no path in it can be absolute."""
    folder = tmp_path_factory.mktemp("installed")
    built("lib/librequant_mxnet.so")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def wheel():
    return built("wheel/*.whl")


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    """The programs of a new environment that has only the wheel, and NumPy."""
    programs = new_environment(tmp_path_factory.mktemp("wheel"))
    run(programs / "pip", "install", "--no-compile", "--only-binary", ":all:", wheel)
    return programs
