"""The demo's model, arrays in various layouts, and models of a few symbols."""

import subprocess
import sys

import numpy as np

import requant
from harness.locations import CHECKOUT, UnavailableError

DEMO = CHECKOUT / "examples/fashion_mnist"
DEMO_MODEL = DEMO / "fashion-symbol.json"
DEMO_LAYERS = ["conv1", "conv2", "conv3", "conv4", "scores"]

sys.path.append(str(DEMO))
import dataset  # noqa: E402


def demo_samples(count):
    """Test pictures as the demo's model takes them, and their labels."""
    if not dataset.FOLDER.exists():
        raise UnavailableError("needs the Debian package dataset-fashion-mnist")
    pixels = np.frombuffer(dataset.read_pixels("t10k"), np.uint8).reshape(-1, 1, 28, 28)
    labels = np.frombuffer(dataset.read_labels("t10k"), np.uint8)
    return pixels[:count].astype(np.float32) / 255, labels[:count]


def channels_last(array):
    """The same values and shape, with axis 1 varying fastest in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def is_channels_last(array):
    return np.moveaxis(array, 1, -1).flags.c_contiguous


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def evaluate(symbol, params=None, **inputs):
    """The only output of a model of `symbol`."""
    [output] = requant.Session(requant.Model.from_symbols(symbol, params)).run(inputs).values()
    return output


def run_program(*command, cwd="/", status=0):
    """Returns all that it printed."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr
