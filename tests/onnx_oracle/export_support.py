"""Writes models as ONNX, and holds the files to the checker and to ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import requant
from onnx_support import assert_same, run, run_onnxruntime
from requant import sym


def export(model, *, checked=True):
    """The ModelProto of a requant.Model. The checker insists on the ranks of inputs and outputs."""
    with tempfile.TemporaryDirectory() as folder:
        (path,) = model.save(Path(folder) / "model.onnx")
        proto = onnx.load(path)
    if checked:
        onnx.checker.check_model(proto, full_check=True)
    return proto


def check_export(model, *feeds, rtol=1e-4, atol=1e-5):
    """ONNX Runtime must give for the exported file what requant gives. Returns the ModelProto."""
    proto = export(model)
    for feed in feeds:
        expected = run(model, feed)
        actual = run_onnxruntime(proto, feed)
        assert list(actual) == list(expected)
        for name, value in actual.items():
            assert_same(expected[name], value, rtol=rtol, atol=atol, name=name)
    return proto


def model_of(build, *arrays, params=None, shapes=None):
    """A model of `build(*inputs)`, and its feed. Extents are open, unless `shapes` gives them."""
    feed = {f"x{index}": np.asarray(x) for index, x in enumerate(arrays)}
    shapes = shapes or [(None,) * x.ndim for x in feed.values()]
    inputs = [sym.var(name, s, x.dtype) for (name, x), s in zip(feed.items(), shapes, strict=True)]
    outputs = build(*inputs)
    return requant.Model.from_symbols(outputs, params), feed


def check_operator(operator, *arrays, params=None, rtol=1e-4, atol=1e-5, **attrs):
    """Exports one node called "op", with open extents and with fixed ones.

    `arrays` are its first inputs, and `params` gives the others by their names, as in "weight".
    """
    params = {f"op_{name}": x for name, x in (params or {}).items()}

    def build(*inputs):
        return list(getattr(sym, operator)(*inputs, name="op", **attrs))

    for shapes in (None, [np.shape(x) for x in arrays]):
        model, feed = model_of(build, *arrays, params=params, shapes=shapes)
        proto = check_export(model, feed, rtol=rtol, atol=atol)
    return proto


def operators_in(proto):
    return [node.op_type for node in proto.graph.node]
