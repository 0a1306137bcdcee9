"""The trained models, each quantized once for all the tests that look at it."""

import shutil
import warnings

import pytest

# MXNet uses much that NumPy and SciPy have since deprecated.
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from harness.models import MODELS
    from harness.trial import Trial

# Calibration and evaluation samples. The LeNets put out probabilities, whose error lies in the few
# doubtful digits, so they need many.
SAMPLE_COUNTS = {
    "resnet18": (8, 16),
    "resnet50": (8, 16),
    "mobilenet05": (16, 32),
    "cifar_resnet20_v1": (64, 128),
    "cifar_resnet20_v2": (64, 128),
    "lenet_2015": (256, 2000),
    "lenet_small": (256, 2000),
}


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:mxnet.*")


@pytest.fixture(scope="session", params=MODELS)
def trial(request, requant, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield Trial(requant, MODELS[request.param], folder, *SAMPLE_COUNTS[request.param])
    shutil.rmtree(folder)  # Up to 400 MB, which pytest would keep.
