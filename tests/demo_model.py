"""The demo's model, and its pictures."""

import shutil
import sys

import numpy as np

from harness.locations import CHECKOUT, UnavailableError

DEMO = CHECKOUT / "examples/fashion_mnist"
DEMO_MODEL = DEMO / "fashion-symbol.json"
DEMO_PARAMS = DEMO / "fashion-0000.params"
DEMO_LAYERS = ["conv1", "conv2", "conv3", "conv4", "scores"]

sys.path.append(str(DEMO))
import dataset  # noqa: E402


def demo_samples(part, count):
    """The first pictures of "train" or "t10k" as the model takes them, and their labels."""
    if not dataset.FOLDER.exists():
        raise UnavailableError("needs the Debian package dataset-fashion-mnist")
    pixels = np.frombuffer(dataset.read_pixels(part), np.uint8).reshape(-1, 1, 28, 28)
    labels = np.frombuffer(dataset.read_labels(part), np.uint8)
    return pixels[:count].astype(np.float32) / 255, labels[:count].astype(np.int64)


def copy_demo_model(folder, name="fashion"):
    """Returns the paths of the copied symbol and parameters."""
    return (
        shutil.copy(DEMO_MODEL, folder / f"{name}-symbol.json"),
        shutil.copy(DEMO_PARAMS, folder / f"{name}-0000.params"),
    )
