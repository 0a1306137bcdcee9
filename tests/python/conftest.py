import pytest

import requant
from demo_model import DEMO_MODEL, demo_samples


@pytest.fixture(scope="session")
def model():
    return requant.load(DEMO_MODEL)


@pytest.fixture(scope="session")
def samples():
    return demo_samples("t10k", 200)


@pytest.fixture(scope="session")
def calib(samples):
    return samples[0][:16]


@pytest.fixture(scope="session")
def int8(model, calib):
    return requant.quantize(model, calib)


@pytest.fixture
def saved_bytes(tmp_path):
    """The contents of a model's files, by which two models are equal."""
    return lambda model: [path.read_bytes() for path in model.save(tmp_path / "x-symbol.json")]
