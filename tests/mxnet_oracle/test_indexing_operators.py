"""The operators that make, move and index elements give what MXNet gives."""

import json
import re

import mxnet as mx
import numpy as np
import onnxruntime
import pytest

from harness.inference import run
from indexing_cases import CLASSIC, FEED, NUMPY_MODE
from support import seeded

ARRAYS = {name: np.asarray(value, np.float32) for name, value in FEED.items()}


def evaluate(text, module, inputs):
    numpy, npx = (mx.np, mx.npx) if module is mx.nd else (mx.sym.np, mx.sym.npx)
    result = eval(text, {"F": module, "np": numpy, "npx": npx, **inputs})
    return list(result) if "split" in text else [result]


def variables(way="row_major"):
    inputs = {name: mx.sym.var(name) for name in ARRAYS}
    if way == "channels_last":  # Pooling leaves its result so.
        inputs |= {n: mx.sym.Pooling(inputs[n], kernel=(1, 1)) for n in ("x", "thin")}
    return inputs


def run_as_onnx(requant, path, feed):
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in feed.items()]
    requant("convert", path, *shapes, "-o", path.with_name("case.onnx"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path.with_name("case.onnx"), options).run(None, feed)


def check(requant, folder, symbol_text, expected, way="row_major"):
    path = folder / "case-symbol.json"
    path.write_text(symbol_text)
    names = {node["name"] for node in json.loads(symbol_text)["nodes"]}
    feed = {name: x for name, x in ARRAYS.items() if name in names}
    if way == "onnx":
        outputs = run_as_onnx(requant, path, feed)
    else:
        outputs = run(requant, path, feed=feed).values()
    for actual, wanted in zip(outputs, expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(actual, wanted, rtol=1e-6)


def ways(texts):
    for text in texts:
        yield text, "row_major"
        if re.search(r"\b(x|thin)\b", text):
            yield text, "channels_last"
        yield text, "onnx"


@pytest.mark.parametrize(("text", "way"), list(ways(CLASSIC)))
def test_classic_operator_equals_mxnet(requant, tmp_path, text, way):
    expected = evaluate(text, mx.nd, {name: mx.nd.array(x) for name, x in ARRAYS.items()})
    symbol = mx.sym.Group(evaluate(text, mx.sym, variables(way)))
    check(requant, tmp_path, symbol.tojson(), [array.asnumpy() for array in expected], way)


@pytest.mark.parametrize(("text", "way"), list(ways(NUMPY_MODE)))
def test_numpy_mode_equals_mxnet(requant, tmp_path, text, way):
    inputs = {name: symbol.as_np_ndarray() for name, symbol in variables(way).items()}
    with mx.np_shape(), mx.util.np_array():
        expected = evaluate(text, mx.nd, {name: mx.np.array(x) for name, x in ARRAYS.items()})
        symbol = mx.sym.Group([s.as_nd_ndarray() for s in evaluate(text, mx.sym, inputs)])
        check(requant, tmp_path, symbol.tojson(), [array.asnumpy() for array in expected], way)


def one_node(op, inputs, **attrs):
    nodes = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    edges = [[index, 0, 0] for index in range(len(inputs))]
    if not inputs:  # `requant run` needs one.
        nodes.append({"op": "null", "name": "v", "attrs": {"__requant_input__": "1"}, "inputs": []})
    nodes.append({"op": op, "name": "node", "attrs": attrs, "inputs": edges})
    version = {"mxnet_version": ["int", 20000], "is_np_shape": ["int", 2]}
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0, 0]], "attrs": version})


X, M = ARRAYS["x"], ARRAYS["m"]
ZEROS = {"start_double": "0", "start_uint": "0", "stop_double": "0", "stop_uint": "0"}
REPLACED, ADDED = M.copy(), M.copy()
REPLACED[[2, 1]] = 1.5
np.add.at(ADDED, ([1, 0, 1], [2, 0, 1]), FEED["v"])
# As MXNet 2.0.0b1 exports them.
VERSION_2 = [
    (one_node("_npi_transpose", ["x"], axes="None"), X.T),
    (one_node("Concat", ["x", "m"], dim="None", num_args="2"), np.append(X, M)),
    (one_node("_npi_squeeze", ["thin"], axis="None"), ARRAYS["thin"].squeeze()),
    (one_node("_npi_roll", ["x"], axis="None", shift="[1]"), np.roll(X, 1)),
    (one_node("_npi_rollaxis", ["x"], axis="1", start="3"), np.rollaxis(X, 1, 3)),
    (one_node("_npx_index_update", ["m", "lengths", "one"]), REPLACED),
    (one_node("_npx_index_add", ["m", "i", "v"]), ADDED),
    (one_node("_npi_triu", ["m"], k="1"), np.triu(M, 1)),
    (one_node("_npi_tri", [], N="3", M="None", k="0", dtype="float32"), np.tri(3, dtype="f")),
    (one_node("_npi_repeats", ["m"], axis="0", repeats="[1,0,2]"), M.repeat([1, 0, 2], 0)),
    (one_node("_npi_repeats", ["m"], axis="None", repeats="[2]"), M.repeat(2)),
    (
        one_node(
            "_npi_pad", ["m"], constant_values="1", mode="constant", pad_width="[[1,2],[3,0]]"
        ),
        np.pad(M, [[1, 2], [3, 0]], constant_values=1),
    ),
    (
        one_node("_npi_pad", ["m"], mode="symmetric", pad_width="[[7,2],[3,11]]"),
        np.pad(M, [[7, 2], [3, 11]], "symmetric"),
    ),
    (
        one_node("_npi_full", [], shape="[2]", dtype="int64", double_value="0", int_value="3"),
        np.full(2, 3),
    ),
    (
        one_node("_npi_linspace", [], num="3", endpoint="1", start_int="2", stop_int="3", **ZEROS),
        np.linspace(2, 3, 3, dtype="f"),
    ),
]


@pytest.mark.parametrize("way", ["row_major", "onnx"])
@pytest.mark.parametrize(("symbol_text", "expected"), VERSION_2, ids=range(len(VERSION_2)))
def test_spellings_of_version_2_equal_numpy(requant, tmp_path, symbol_text, expected, way):
    check(requant, tmp_path, symbol_text, [expected], way)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("F.take(m, wild, mode='raise')", "index -7 lies outside an axis of extent 3"),
        ("F.gather_nd(v, i)", "do not fit data"),
        ("F.slice_like(small, x)", "lacks 8 elements"),
        ("F.broadcast_like(small, x)", "does not broadcast"),
        ("F.SequenceLast(x, lengths * 9, use_sequence_length=True, axis=1)", "length is 18"),
        ("F.split_v2(x, (5, 9), axis=1)", "no part from 5 to 9"),
        ("F.depth_to_space(small, 2)", "multiple of 4 channels"),
        ("F.arange(0, infer_range=True) + v", "infer_range"),
    ],
)
def test_bad_arguments_are_refused(requant, tmp_path, text, words):
    symbol = mx.sym.Group(evaluate(text, mx.sym, variables()))
    with pytest.raises(Exception, match=words):
        check(requant, tmp_path, symbol.tojson(), [])


def quantize_and_run(requant, path, input_name, *flags):
    """Gives the int8 model's operators and its output."""
    calib, int8 = path.with_name("calib.npy"), path.with_name("int8-symbol.json")
    np.save(calib, X)
    requant("quantize", path, "--calib", calib, "--method", "naive", *flags, "-o", int8)
    (actual,) = run(requant, int8, feed={input_name: X}).values()
    return [node["op"] for node in json.loads(int8.read_text())["nodes"]], actual


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


def check_between_layers(requant, folder, text, *flags):
    first = mx.sym.Convolution(mx.sym.var("x"), kernel=(1, 1), num_filter=8)
    moved = eval(text, {"F": mx.sym, "x": first})
    symbol = mx.sym.Convolution(moved, kernel=(1, 1), num_filter=8)
    model = seeded(symbol, {"x": X})
    path = model.save(folder / "float-symbol.json")
    operators, actual = quantize_and_run(requant, path, "x", *flags)
    assert operators.count("_contrib_quantize_v2") == 1
    assert_near(actual, model.run({"x": X})[0])


class Shuffled(mx.gluon.HybridBlock):
    """Layers and moves, as a model in NumPy mode mixes them."""

    def __init__(self):
        super().__init__()
        self.first, self.second = mx.gluon.nn.Conv2D(8, 1), mx.gluon.nn.Conv2D(4, 1)

    def hybrid_forward(self, F, x):
        groups = F.npx.reshape(self.first(x), (-2, -6, 2, -1, -4))
        shuffled = F.npx.reshape(F.np.swapaxes(groups, 1, 2), (-2, -5, -4))
        left, right = F.np.split(shuffled, 2, axis=1)
        return self.second(F.np.concatenate([F.np.roll(right, 1, 2), left[:, :, ::-1]], axis=1))


def test_exported_block_of_numpy_mode_runs_in_int8(requant, tmp_path):
    with mx.np_shape(), mx.util.np_array():
        mx.random.seed(0)
        block = Shuffled()
        block.initialize()
        block.hybridize()
        expected = block(mx.np.array(X)).asnumpy()
        block.export(str(tmp_path / "block"))
    operators, actual = quantize_and_run(requant, tmp_path / "block-symbol.json", "data")
    assert operators.count("_contrib_quantize_v2") == 1
    assert_near(actual, expected)


@pytest.mark.parametrize(
    "text",
    [
        "F.slice_like(x, F.slice_axis(x, axis=2, begin=0, end=3))",
        "F.Crop(x, h_w=(3, 2), num_args=1)",
        "F.reshape_like(x, x.swapaxes(2, 3))",
        "F.repeat(F.tile(x, reps=(2,)), repeats=2, axis=2)",
        "F.reverse(F.depth_to_space(x, 2), axis=1)",
        "F.stack(x, F.relu(x), axis=2).reshape((0, -3, -2))",
        "F.take(x, F.arange(1, 4), axis=2)",
        "F.split_v2(x, (3,), axis=1)[1]",
    ],
)
def test_moves_between_layers_stay_in_int8(requant, tmp_path, text):
    check_between_layers(requant, tmp_path, text)


def test_indices_are_not_rounded(requant, tmp_path):
    """In 8 bits, indices up to 383 would move."""
    text = "F.take(x.reshape((1, 1, -1, 1)), F.contrib.arange_like(x).reshape((-1,)), axis=2)"
    check_between_layers(requant, tmp_path, text, "--mode", "full")
