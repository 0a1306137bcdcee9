"""The trained models, each quantized once for all the tests that look at it."""

import importlib
import os
import shutil
import warnings
from unittest.mock import patch

import pytest

# MXNet uses much that NumPy and SciPy have since deprecated.
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import mxnet as mx

    from harness.locations import UnavailableError
    from harness.models import MODELS
    from harness.trial import Trial

# With AVX-512, MXNet's oneDNN fails on some recurrent layers and transposed convolutions. So the
# references come from its AVX2 kernels. It reads the limit at its first use; no child inherits it.
with patch.dict(os.environ, DNNL_MAX_CPU_ISA="AVX2"):
    ONES = mx.nd.ones((1, 1, 1, 1))
    mx.nd.Convolution(ONES, ONES, kernel=(1, 1), num_filter=1, no_bias=True).asnumpy()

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


@pytest.fixture(autouse=True)
def _seeded():
    """Gluon's first weights must not depend on which tests a worker has run before."""
    mx.random.seed(0)


@pytest.fixture(scope="session", params=MODELS)
def trial(request, requant, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield Trial(requant, MODELS[request.param], folder, *SAMPLE_COUNTS[request.param])
    shutil.rmtree(folder)  # Up to 400 MB, which pytest would keep.


@pytest.fixture(scope="session")
def package():
    try:
        return importlib.import_module("requant")
    except ImportError as error:
        raise UnavailableError(f"the package was not built for this Python: {error}") from error


@pytest.fixture(scope="session")
def plugin(package):
    mx.library.load(package.mxnet.library_path(), verbose=False)
