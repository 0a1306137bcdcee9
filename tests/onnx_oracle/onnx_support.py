"""Small ONNX graphs, run by requant and by ONNX Runtime."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import requant


def node(op_type, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is one that is left out."""
    names = [["" if n == "-" else n for n in text.split()] for text in (inputs, outputs)]
    return helper.make_node(op_type, *names, **attributes)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def make_model(nodes, feed, constants=None, *, outputs=None, opset=17, shapes=None, **fields):
    """A model whose inputs are like the arrays of `feed`, unless `shapes` opens their extents.

    Its outputs are by default those of the last node.
    """
    nodes = nodes if isinstance(nodes, list) else [nodes]
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), (shapes or {}).get(name, x.shape)
        )
        for name, x in feed.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output if name],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 1) for domain in {n.domain for n in nodes} - {""}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, **fields)


def load(model, **options):
    """The requant.Model of a ModelProto, or of its bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return requant.load(path, **options)


def run(model, feed):
    return requant.Session(model, threads=1).run(feed)


def run_onnxruntime(model, feed, *, optimize=False):
    """The outputs by name, for a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same(actual, expected, *, rtol=1e-4, atol=1e-5, name=""):
    """Equal in shape, type and value. requant gives float32 for the 16-bit floats."""
    expected = np.asarray(expected)
    is_float = "float" in expected.dtype.name
    assert actual.shape == expected.shape, name
    assert actual.dtype == (np.float32 if "float16" in expected.dtype.name else expected.dtype), (
        name
    )
    if is_float:
        np.testing.assert_allclose(actual, expected.astype(np.float64), rtol, atol, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def check(nodes, feed, constants=None, *, rtol=1e-4, atol=1e-5, **options):
    """Holds requant to ONNX Runtime on the graph of `make_model`. Gives requant's operators."""
    proto = make_model(nodes, feed, constants, **options)
    expected = run_onnxruntime(proto, feed)
    model = load(proto)
    actual = run(model, feed)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert_same(actual[name], value, rtol=rtol, atol=atol, name=name)
    return Counter(model.summary().operators)
