"""The demo's model and data, and small models written by the tests."""

import json
import shutil
import struct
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


def copy_demo_model(folder):
    """Returns the paths of the copied symbol and parameters."""
    for file in (DEMO_MODEL, DEMO_PARAMS):
        shutil.copy(file, folder)
    return folder / DEMO_MODEL.name, folder / DEMO_PARAMS.name


def write_params(path, arrays):
    """Writes float32 arrays by name, as MXNet 1.x does."""
    list_magic, array_magic, dense, cpu, float32 = 0x112, 0xF993FAC9, 0, 1, 0
    content = struct.pack("<QQQ", list_magic, 0, len(arrays))
    for array in arrays.values():
        content += struct.pack(f"<Iii{array.ndim}q", array_magic, dense, array.ndim, *array.shape)
        content += struct.pack("<iii", cpu, 0, float32) + array.astype("<f4").tobytes()
    content += struct.pack("<Q", len(arrays))
    for name in arrays:
        key = f"arg:{name}".encode()
        content += struct.pack("<Q", len(key)) + key
    path.write_bytes(content)


def write_model(folder, inputs, calls, outputs=None, *, name="small", attrs=None, params=None):
    """A call is (operator, name, names of its inputs). `attrs` and `params` go by nodes' names."""
    variables = [*inputs, *(params or {})]
    calls = [*(("null", variable, []) for variable in variables), *calls]
    names = [node for _, node, _ in calls]

    def edges(wanted):
        return [[names.index(node), 0, 0] for node in wanted]

    symbol = {
        "nodes": [
            {"op": op, "name": node, "attrs": (attrs or {}).get(node, {}), "inputs": edges(sources)}
            for op, node, sources in calls
        ],
        "arg_nodes": list(range(len(variables))),
        "heads": edges(outputs or names[-1:]),
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    (folder / f"{name}-symbol.json").write_text(json.dumps(symbol))
    write_params(folder / f"{name}-0000.params", params or {})
    return folder / f"{name}-symbol.json"


def saved(path, array):
    np.save(path, array)
    return path
