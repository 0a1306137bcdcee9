import dataclasses
from pathlib import Path

import numpy as np
import pytest

from demo_model import DEMO_MODEL, demo_samples


@dataclasses.dataclass
class DemoData:
    calibration: Path
    test: Path
    labels: Path


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    files = DemoData(folder / "calibration.npy", folder / "test.npy", folder / "labels.npy")
    np.save(files.calibration, demo_samples("train", 64)[0])
    pictures, labels = demo_samples("t10k", 200)
    np.save(files.test, pictures)
    np.save(files.labels, labels)
    return files


@pytest.fixture(scope="session")
def int8_model(requant, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "int8-symbol.json"
    requant("quantize", DEMO_MODEL, "--calib", data.calibration, "-o", path)
    return path


@pytest.fixture
def out(tmp_path):
    """An empty folder for outputs, in which any leftover shows."""
    folder = tmp_path / "out"
    folder.mkdir()
    return folder


@pytest.fixture
def fails(requant):
    """Runs a command that must fail cleanly with `status`, and returns its message."""

    def run(*args, status=1):
        result = requant(*args, check=False)
        assert result.returncode == status, result.stderr
        assert result.stdout == ""
        assert result.stderr.count("requant: error: ") == 1, result.stderr
        return result.stderr.partition("requant: error: ")[2]

    return run


@pytest.fixture
def scores(requant, tmp_path):
    """Runs a model with one output, and returns that."""

    def run(model, *args, env=None):
        requant("run", model, *args, "-o", tmp_path / "scores.npz", env=env)
        with np.load(tmp_path / "scores.npz") as arrays:
            [name] = arrays.files
            return arrays[name]

    return run
