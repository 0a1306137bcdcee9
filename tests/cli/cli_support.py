"""Small models and arrays, written by the tests."""

import json
import struct

import numpy as np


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
