"""Models that ONNX Runtime's tools quantized run on the int8 kernels, with that runtime's results.

Its integer kernels saturate on AVX2, so the reference is the unoptimized graph, or uint8 weights.
"""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import requant
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime

FEEDS = [{"x": floats(2, 3, 12, 12, seed=seed)} for seed in range(3)]
INT8, UINT8 = QuantType.QInt8, QuantType.QUInt8
LAYERS = 5


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(FEEDS)

    def get_next(self):
        return next(self.feeds, None)


@pytest.fixture(scope="module")
def float_path(tmp_path_factory):
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1, 1, 1, 1]),
        node("Relu", "c1", "r1"),
        node("MaxPool", "r1", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p1 w2", "c2", pads=[1, 1, 1, 1], group=8),
        node("LeakyRelu", "c2", "r2", alpha=0.1),
        node("Conv", "r2 w3 b3", "c3"),
        node("Add", "c3 p1", "sum"),
        node("GlobalAveragePool", "sum", "mean"),
        node("Sigmoid", "mean", "gate"),
        node("Mul", "sum gate", "gated"),
        node("Concat", "gated p1", "both", axis=1),
        node("AveragePool", "both", "p2", kernel_shape=[2, 2], strides=[2, 2]),
        node("Reshape", "p2 shape", "rows"),
        node("MatMul", "rows w4", "h"),
        node("Add", "h b4", "hb"),
        node("Gemm", "hb w5 b5", "logits", transB=1),
        node("Softmax", "logits"),
    ]
    for each in nodes:
        each.name = each.output[0] + "_node"
    weights = {
        "w1": (8, 3, 3, 3),
        "w2": (8, 1, 3, 3),
        "w3": (8, 8, 1, 1),
        "w4": (144, 16),
        "w5": (10, 16),
    }
    # Off centre, so that uint8 weights get zero points other than 128.
    constants = {name: 0.2 * floats(*shape) + 0.02 for name, shape in weights.items()}
    constants |= {f"b{i}": floats(n, seed=i) for i, n in [(1, 8), (3, 8), (4, 16), (5, 10)]}
    proto = make_model(
        nodes, FEEDS[0], {**constants, "shape": np.array([2, -1])}, outputs=["logits", "y"]
    )
    for output in proto.graph.output:
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [2, 10])
        )
    path = tmp_path_factory.mktemp("quantized") / "float.onnx"
    onnx.save(proto, path)
    return path


def assert_runs_in_int8(path, tmp_path, *, steps):
    """Roundings that fall the other way move a logit by so many 255ths of their range at most."""
    model = requant.load(path)
    summary = model.summary()
    assert summary.float_layers == []
    assert len(summary.int8_layers) >= LAYERS
    saved = requant.load(model.save(tmp_path / "x-symbol.json")[0])
    written = model.save(tmp_path / "again.onnx")[0]
    for feed in FEEDS:
        expected = run_onnxruntime(path, feed)["logits"]
        actual = run(model, feed)["logits"]
        assert_same(actual, expected, atol=steps * np.ptp(expected) / 255)
        np.testing.assert_array_equal(run(saved, feed)["logits"], actual)
        again = run_onnxruntime(written, feed)["logits"]
        assert_same(again, expected, atol=steps * np.ptp(expected) / 255)
    return summary.operators


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations", "weights", "extra"),
    [
        (QuantFormat.QDQ, UINT8, INT8, {}),
        (QuantFormat.QDQ, INT8, INT8, {}),
        (QuantFormat.QDQ, INT8, INT8, {"ActivationSymmetric": True}),
        (QuantFormat.QDQ, INT8, INT8, {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}),
        (QuantFormat.QDQ, UINT8, UINT8, {"WeightSymmetric": False}),
        (QuantFormat.QOperator, UINT8, UINT8, {"WeightSymmetric": False}),
        (QuantFormat.QOperator, UINT8, INT8, {}),
        (QuantFormat.QOperator, INT8, INT8, {}),
    ],
    ids=str,
)
def test_static(float_path, tmp_path, form, activations, weights, extra, per_channel):
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(
        float_path,
        path,
        Reader(),
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        reduce_range=form == QuantFormat.QOperator and weights == INT8,
        extra_options=extra,
    )
    operators = assert_runs_in_int8(path, tmp_path, steps=2.5)
    assert not {"Pooling", "Concat", "softmax", "broadcast_add", "broadcast_mul"} & set(operators)
    if weights == INT8:
        assert operators["_contrib_quantize_v2"] == 1


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weights", [INT8, UINT8], ids=str)
def test_dynamic(float_path, tmp_path, weights, per_channel):
    path = tmp_path / "int8.onnx"
    options = {"weight_type": weights, "per_channel": per_channel, "reduce_range": weights == INT8}
    quantization.quantize_dynamic(float_path, path, **options)
    operators = assert_runs_in_int8(path, tmp_path, steps=0.1)
    assert not {"Cast", "_requant_range_to_linear", "_requant_dequantize_linear"} & set(operators)


def codes(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("data", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "zero_point",
    [np.uint8(0), np.uint8(128), np.int8(127), np.array([0, 255, 7], np.uint8)],
    ids=str,
)
def test_integer_sums_are_exact(data, zero_point):
    """They lie beyond 2^24, where float32 no longer holds every whole number."""
    x, w = codes(data, 2, 4001) | 64, codes(zero_point.dtype, 4001, 3)
    x_zero = data(np.iinfo(data).min)
    constants = {"w": w, "x_zero": x_zero, "w_zero": zero_point}
    model = load(make_model(node("MatMulInteger", "x w x_zero w_zero"), {"x": x}, constants))
    assert model.summary().float_layers == []
    expected = (x.astype(np.int32) - x_zero) @ (w.astype(np.int32) - zero_point)
    assert_same(run(model, {"x": x})["y"], expected)


@pytest.mark.parametrize("x_zero", [np.array(3, np.uint8), np.array([1, 2], np.uint8)])
def test_large_integer_sums_are_exact_with_any_zero_points(x_zero):
    x, w = codes(np.uint8, 2, 4000), codes(np.uint8, 4000, 8)
    feed, constants = {"x": x, "w_zero": np.array(5, np.uint8)}, {"w": w, "x_zero": x_zero}
    model = load(make_model(node("MatMulInteger", "x w x_zero w_zero"), feed, constants))
    expected = (x.astype(np.int32) - x_zero.reshape(-1, 1)) @ (w.astype(np.int32) - 5)
    assert expected.min() > 2**24
    np.testing.assert_array_equal(run(model, feed)["y"], expected, strict=True)


def test_integer_sums_of_run_time_codes():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q s z"),
        node("ConvInteger", "q w z wz", pads=[1] * 4),
    ]
    constants = {"w": codes(np.uint8, 4, 3, 3, 3), "wz": np.uint8(100)}
    assert "Convolution" not in check(nodes, FEEDS[0], constants)


def test_onnx_runtimes_dynamic_products():
    constants = {
        "w": codes(np.uint8, 12, 5),
        "ws": np.abs(floats(5)),
        "wz": codes(np.uint8, 5),
        "b": floats(5),
    }
    for nodes in (
        [node("DynamicQuantizeMatMul", "x w ws wz b", domain="com.microsoft")],
        [
            node("DynamicQuantizeLinear", "x", "q s z"),
            node("MatMulIntegerToFloat", "q w s ws z wz b", domain="com.microsoft"),
        ],
    ):
        assert "FullyConnected" not in check(nodes, FEEDS[0], constants, atol=1e-3)


def rounding(name, output, grid):
    return [
        node("QuantizeLinear", f"{name} {grid}", f"{output}_q"),
        node("DequantizeLinear", f"{output}_q {grid}", output),
    ]


GRIDS = {"s": np.float32(1 / 32), "z": np.int8(-5), "s2": np.float32(1 / 8), "z2": np.int8(20)}


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_only_the_files_roundings_are_made(op):
    """A layer's sums reach the add and the clip unrounded. Powers of two make all of it exact."""
    nodes = [
        *rounding("x", "a", "s z"),
        node("DequantizeLinear", "w ws", "weight", axis=int(op == "ConvTranspose")),
        node(op, "a weight", "c"),
        node("Add", "c a", "sum"),
        node("Clip", "sum low high", "clipped"),
        *rounding("clipped", "y", "s2 z2"),
    ]
    scales = np.array([1 / 64, 1 / 128, 1 / 32], np.float32)
    constants = {
        "w": codes(np.int8, 3, 3, 1, 1),
        "ws": scales,
        "low": np.float32(-1.3),
        "high": np.float32(6),
    }
    operators = check(nodes, FEEDS[0], constants | GRIDS, rtol=0, atol=0)
    assert all("quantize" in name for name in operators)


def test_result_that_the_file_does_not_round_stays_float():
    nodes = [*rounding("x", "a", "s z"), node("Sigmoid", "a"), node("Clip", "a s2", "clipped")]
    check(nodes, FEEDS[0], GRIDS | {"s2": np.float32(0.1)}, outputs=["y", "clipped", "a_q"])


def test_weight_with_scales_along_its_inputs_stays_float():
    nodes = [
        *rounding("x", "a", "s z"),
        node("DequantizeLinear", "w ws", "m", axis=0),
        node("MatMul", "a m"),
    ]
    constants = {"w": codes(np.int8, 12, 12), "ws": np.abs(floats(12)) / 100}
    assert "FullyConnected" in check(nodes, FEEDS[0], constants | GRIDS)


def test_product_of_two_activations():
    nodes = [
        *rounding("x", "a", "s z"),
        node("Transpose", "a", "t", perm=[0, 1, 3, 2]),
        node("MatMul", "a t", "scores"),
        *rounding("scores", "y", "s2 z2"),
    ]
    assert "_requant_quantized_matmul" in check(nodes, FEEDS[0], GRIDS, rtol=0, atol=0)


def test_where():
    where = node("QLinearWhere", "c a s z b s2 z2 s2 z", domain="com.microsoft")
    feed = {"c": floats(40) > 0, "a": codes(np.int8, 2, 40) & -8, "b": codes(np.int8, 40)}
    check(where, feed, GRIDS)
