"""Arithmetic on every type gives what MXNet gives, in its older operators and in NumPy mode."""

import json

import mxnet as mx
import numpy as np
import onnxruntime
import pytest

from arithmetic_cases import ARRAYS, IN_BOTH_MODES, NUMPY_MODE, OLDER
from harness.inference import run
from support import OPERATOR_ROUNDING

CASES = [(text, False) for text in IN_BOTH_MODES + OLDER]
CASES += [(text, True) for text in IN_BOTH_MODES + NUMPY_MODE]


class Expression(mx.gluon.HybridBlock):
    def __init__(self, text, numpy_mode, channels_last):
        super().__init__()
        self.code = compile(text, "case", "eval")
        self.feed = {name: ARRAYS[name] for name in self.code.co_names if name in ARRAYS}
        self.numpy_mode = numpy_mode
        self.channels_last = channels_last

    def hybrid_forward(self, api, *inputs):
        names = {"F": api.np, "X": api.npx} if self.numpy_mode else {"F": api}
        names |= zip(self.feed, inputs, strict=True)
        if self.channels_last:
            # Pooling over one element changes nothing but requant's layout.
            first = next(name for name, array in self.feed.items() if is_image(array))
            names[first] = api.Pooling(names[first], kernel=(1, 1))
        return eval(self.code, names)


def is_image(array):
    return array.ndim == 4 and array.dtype == np.float32


def export(block, folder):
    """The symbol file, its feed, and MXNet's outputs."""
    with mx.util.np_shape(block.numpy_mode), mx.util.np_array(block.numpy_mode):
        array = mx.np.array if block.numpy_mode else mx.nd.array
        block.hybridize()
        outputs = block(*(array(value, dtype=value.dtype) for value in block.feed.values()))
        outputs = [out.asnumpy() for out in (outputs if isinstance(outputs, list) else [outputs])]
        block.export(str(folder / "case"))
    names = ["data"] if len(block.feed) == 1 else [f"data{i}" for i in range(len(block.feed))]
    return folder / "case-symbol.json", dict(zip(names, block.feed.values(), strict=True)), outputs


def assert_same(actual, expected):
    if expected.dtype == np.float64:
        expected = expected.astype(np.float32)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype == np.float32:
        size = np.median(np.abs(expected[np.isfinite(expected)]))
        np.testing.assert_allclose(
            actual, expected, rtol=OPERATOR_ROUNDING, atol=OPERATOR_ROUNDING * size
        )
    else:
        np.testing.assert_array_equal(actual, expected)


def variants():
    for text, numpy_mode in CASES:
        yield pytest.param(text, numpy_mode, False, id=f"{'np' if numpy_mode else 'nd'}: {text}")
        arrays = Expression(text, False, False).feed.values()
        if not numpy_mode and "," in text and any(map(is_image, arrays)):
            yield pytest.param(text, False, True, id=f"channels-last: {text}")


@pytest.mark.parametrize(("text", "numpy_mode", "channels_last"), list(variants()))
def test_expression_equals_mxnet(requant, tmp_path, text, numpy_mode, channels_last):
    symbol_file, feed, expected = export(Expression(text, numpy_mode, channels_last), tmp_path)

    outputs = run(requant, symbol_file, feed=feed)

    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert_same(actual, wanted)


# ONNX leaves open what a maximum or a minimum makes of NaN. ONNX Runtime rounds long sums.
UNPORTABLE = ("max(odd", "maximum(odd", "F.sum(big")
PORTABLE = [case for case in CASES if not any(words in case[0] for words in UNPORTABLE)]


@pytest.mark.parametrize(("text", "numpy_mode"), PORTABLE)
def test_expression_converts_to_onnx(requant, tmp_path, text, numpy_mode):
    symbol_file, feed, expected = export(Expression(text, numpy_mode, False), tmp_path)
    symbol = json.loads(symbol_file.read_text())
    for node in symbol["nodes"]:
        if (array := feed.get(node["name"])) is not None:
            flag = mx.nd.ndarray._DTYPE_NP_TO_MX[array.dtype.type]
            node["attrs"] = {"__shape__": str(array.shape), "__dtype__": str(flag)}
    symbol_file.write_text(json.dumps(symbol))

    requant("convert", symbol_file, "-o", tmp_path / "case.onnx")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    outputs = onnxruntime.InferenceSession(tmp_path / "case.onnx", options).run(None, feed)
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_same(actual, wanted)


def run_node(requant, folder, op, *arrays, version=20000, **attrs):
    """For what MXNet 1.9.1 cannot write, or does not survive."""
    feed = {f"data{index}": array for index, array in enumerate(arrays)}
    nodes = [{"op": "null", "name": name, "inputs": []} for name in feed]
    inputs = [[index, 0, 0] for index in range(len(feed))]
    nodes.append({"op": op, "name": "node", "attrs": attrs, "inputs": inputs})
    symbol = {
        "nodes": nodes,
        "arg_nodes": list(range(len(feed))),
        "heads": [[len(feed), 0, 0]],
        "attrs": {"mxnet_version": ["int", version]},
    }
    (folder / "node-symbol.json").write_text(json.dumps(symbol))
    (output,) = run(requant, folder / "node-symbol.json", feed=feed).values()
    return output


@pytest.mark.parametrize(("version", "axis"), [(904, None), (905, -1)])
def test_axis_minus_one_meant_all_elements_before_0_9_5(requant, tmp_path, version, axis):
    x = ARRAYS["x"]
    output = run_node(requant, tmp_path, "argmax", x, version=version, axis="-1")
    assert_same(output, np.atleast_1d(x.argmax(axis)).astype(np.float32))


@pytest.mark.parametrize(
    ("op", "attrs", "formula"),
    [
        ("Activation", {"act_type": "mish"}, lambda x: x * np.tanh(np.logaddexp(0, x))),
        ("Activation", {"act_type": "log_sigmoid"}, lambda x: -np.logaddexp(0, -x)),
        (
            "LeakyReLU",
            {"act_type": "gelu_tanh"},
            lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        ),
        ("_npi_floor_divide_scalar", {"scalar": "-0.75"}, lambda x: x // -0.75),
        ("_npi_around", {"decimal": "1"}, lambda x: np.around(x, 1)),
        ("_npi_sort", {"is_ascend_s": "0"}, lambda x: -np.sort(-x)),
        ("_npi_fmod_scalar", {"scalar": "-0.75"}, lambda x: np.fmod(x, -0.75)),
    ],
)
def test_function_of_mxnet_2_follows_its_formula(requant, tmp_path, op, attrs, formula):
    x = ARRAYS["x"] * 4
    output = run_node(requant, tmp_path, op, x, **attrs)
    assert_same(output, formula(x.astype(np.float64)))


LOWEST = -(2**63)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("broadcast_div", [0, LOWEST, -3]),
        ("_npi_floor_divide", [0, LOWEST, -4]),
        ("broadcast_mod", [0, 0, 1]),
        ("_npi_fmod", [0, 0, -1]),
        ("broadcast_mul", [0, LOWEST, -14]),
        ("broadcast_power", [1, 0, 49]),
        ("_npi_bitwise_right_shift", [5, -1, -2]),
    ],
)
def test_integers_never_trap(requant, tmp_path, op, expected):
    output = run_node(requant, tmp_path, op, np.array([5, LOWEST, -7]), np.array([0, -1, 2]))
    assert output.tolist() == expected
