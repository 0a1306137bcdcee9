"""Convolutions, pooling, products and normalizations, in forms that the node tests lack."""

import itertools
import json

import numpy as np
import pytest

import requant
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime

PADDINGS = [
    {"auto_pad": "SAME_UPPER"},
    {"auto_pad": "SAME_LOWER"},
    {"auto_pad": "VALID"},
    {"pads": [0, 1, 2, 0, 1, 2]},
    {"pads": [2, 0, 0, 0, 0, 1]},
]


def window(padding, axes, stride):
    pads = {"pads": padding["pads"][: 2 * axes]} if "pads" in padding else padding
    return {"strides": [stride, 2, 1][:axes], **pads}


def check_sizes(proto, axes, *, quantized):
    """One loaded model serves an odd and an even size, in float and then in int8."""
    feeds = [{"x": floats(2, 16, *[size, size + 1, 5][:axes])} for size in (7, 12)]
    model = load(proto)
    int8 = requant.quantize(model, feeds, method="naive", mode="full")
    assert quantized in int8.summary().operators
    assert sum(model.summary().operators.values()) == 1
    for feed in feeds:
        expected = run_onnxruntime(proto, feed)["y"]
        assert_same(run(model, feed)["y"], expected, atol=1e-4)
        assert_same(run(int8, feed)["y"], expected, atol=0.04 * np.abs(expected).max())


def open_model(nodes, constants, axes):
    shapes = {"x": ["n", 16, *"hwd"[:axes]]}
    return make_model(nodes, {"x": floats(1)}, constants, shapes=shapes, opset=19)


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize(
    ("axes", "stride", "group"), [(1, 3, 1), (2, 1, 1), (2, 2, 16), (2, 4, 2), (3, 2, 1)]
)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolution_is_one_layer(op, axes, stride, group, padding):
    constants = {"w": floats(16, 16 // group, *[3, 4, 3][:axes]), "b": floats(16)}
    conv = node(op, "x w b", group=group, **window(padding, axes, stride))
    twin = "_contrib_quantized_conv" if op == "Conv" else "_requant_quantized_deconv"
    check_sizes(open_model(conv, constants, axes), axes, quantized=twin)


@pytest.mark.parametrize("pads", [[0, 0, 1, 1], [2, 0, 0, 1]])
def test_uneven_padding_of_3x3(pads):
    conv = node("Conv", "x w", pads=pads)
    proto = open_model(conv, {"w": floats(16, 16, 3, 3)}, 2)
    check_sizes(proto, 2, quantized="_contrib_quantized_conv")


@pytest.mark.parametrize("padding", PADDINGS, ids=str)
@pytest.mark.parametrize(("axes", "stride"), [(1, 3), (2, 2), (3, 1)])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_pooling_is_one_node(op, attributes, axes, stride, padding):
    forms = itertools.product([0, 1], [1, 2]) if "pads" in padding else [(0, 1)]
    for ceil_mode, dilation in forms:
        shape = {"kernel_shape": [3] * axes, "dilations": [dilation] * axes}
        pool = node(
            op, "x", ceil_mode=ceil_mode, **shape, **attributes, **window(padding, axes, stride)
        )
        check_sizes(open_model(pool, {}, axes), axes, quantized="_contrib_quantized_pooling")


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pooling_takes_magnitudes(p):
    check(node("LpPool", "x", kernel_shape=[2, 3], p=p), {"x": floats(1, 2, 5, 6)}, opset=18)
    check(node("GlobalLpPool", "x", p=p), {"x": floats(1, 2, 5, 6)})


@pytest.mark.parametrize(("pads", "is_stamped"), [([1, 1, 1, 1], False), ([0, 0, 1, 1], True)])
def test_mxnet_file_is_stamped_for_attributes_that_mxnet_lacks(tmp_path, pads, is_stamped):
    feed = {"x": floats(1, 2, 5, 5)}
    conv = node("Conv", "x w", "conv_output", name="conv", pads=pads)
    model = load(make_model(conv, feed, {"w": floats(3, 2, 3, 3)}))
    symbol, _ = model.save(tmp_path / "x-symbol.json")
    assert any("requant" in key for key in json.loads(symbol.read_text())) == is_stamped
    assert_same(run(requant.load(symbol), feed)["conv_output"], run(model, feed)["conv_output"])


@pytest.mark.parametrize(
    ("op", "data", "weight", "addend", "is_bias"),
    [
        ("MatMul", (2, 3, 4), (4, 5), (5,), True),
        ("MatMul", (2, 3, 4), (4, 5), (1, 1, 5), True),
        ("MatMul", (4,), (4, 5), (1, 5), False),
        ("MatMul", (5, 4), (4, 5), (5, 1), False),
        ("Conv", (1, 2, 3, 3), (3, 2, 1, 1), (3, 1, 1), True),
        ("Conv", (1, 2, 3, 3), (3, 2, 1, 1), (1, 3, 1, 1), True),
        ("Conv", (1, 2, 3, 3), (3, 2, 1, 1), (3,), False),
        ("ConvTranspose", (1, 2, 3), (2, 4, 2), (4, 1), True),
    ],
)
def test_added_constant_becomes_the_bias(op, data, weight, addend, is_bias):
    nodes = [node(op, "x w", "sums"), node("Add", "b sums")]
    feed, constants = {"x": floats(*data)}, {"w": floats(*weight), "b": floats(*addend)}
    assert check(nodes, feed, constants).total() == (1 if is_bias else 2)
    assert check(nodes, feed, constants, outputs=["sums", "y"]).total() == 2


def test_added_constant_joins_a_bias():
    nodes = [node("Gemm", "x w b", "sums", transB=1), node("Add", "sums c")]
    constants = {"w": floats(5, 4), "b": floats(5), "c": floats(1, 5)}
    assert check(nodes, {"x": floats(3, 4)}, constants) == {"FullyConnected": 1}


def test_layers_share_a_weight():
    nodes = [node("MatMul", "x w", "h"), node("MatMul", "h w")]
    feed, constants = {"x": floats(3, 4)}, {"w": floats(4, 4)}
    check(nodes, feed, constants)
    assert load(make_model(nodes, feed, constants)).summary().parameter_count == 16


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 2}, {"axis": -2}])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_by_opset(op, axis, opset):
    check(node(op, "x", **axis), {"x": floats(2, 3, 4)}, opset=opset)


@pytest.mark.parametrize(
    "slopes", [(1,), (3,), (3, 1), (3, 1, 1), (1, 3, 1, 1), (3, 1, 1, 1), (3, 3)]
)
def test_prelu_aligns_slopes_with_the_last_axes(slopes):
    check(node("PRelu", "x s"), {"x": floats(3, 3, 3, 3)}, {"s": floats(*slopes)})


@pytest.mark.parametrize(
    ("opset", "outputs", "mode"), [(12, "y - - - -", {}), (15, "y - -", {"training_mode": 1})]
)
def test_batch_norm_in_training_mode_takes_the_batchs_statistics(opset, outputs, mode):
    x, ones = floats(2, 3, 5) + 4, np.ones(3, np.float32)
    norm = node("BatchNormalization", "x g g g g", outputs, **mode)
    y = run(load(make_model(norm, {"x": x}, {"g": ones}, opset=opset)), {"x": x})["y"]
    mean, variance = x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)
    assert_same(y, (x - mean) / np.sqrt(variance + 1e-5) + 1)


@pytest.mark.parametrize(
    ("axis", "centre", "gamma", "is_joined"),
    [
        (-1, "x", (4,), True),
        (1, "x", (4,), False),
        (-1, "other", (4,), False),
        (-1, "x", (4, 1), False),
    ],
)
def test_layer_norm_in_pieces_becomes_one_node(axis, centre, gamma, is_joined):
    nodes = [
        node("ReduceMean", centre, "mean", axes=[axis]),
        node("Sub", "x mean", "d"),
        node("Pow", "d two", "squares"),
        node("ReduceMean", "squares", "variance", axes=[axis]),
        node("Add", "variance eps", "widened"),
        node("Sqrt", "widened", "deviation"),
        node("Div", "d deviation", "normal"),
        node("Mul", "gamma normal", "scaled"),
        node("Add", "scaled beta"),
    ]
    feed = {"x": floats(2, 4, 4), "other": floats(2, 4, 4, seed=1)}
    constants = {
        "two": np.float32(2),
        "eps": np.float32(0.1),
        "gamma": floats(*gamma),
        "beta": floats(4, seed=1),
    }
    assert (check(nodes, feed, constants, opset=11) == {"LayerNorm": 1}) == is_joined


def contrib(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


@pytest.mark.parametrize(
    "fused",
    [
        contrib("Gelu", "x"),
        contrib("BiasGelu", "x b"),
        contrib("FastGelu", "x b"),
        contrib("QuickGelu", "x", alpha=1.5),
        contrib("SkipLayerNormalization", "x skip g b b", "y - - sum", epsilon=1e-3),
        contrib("SkipLayerNormalization", "x skip g"),
        contrib("SkipSimplifiedLayerNormalization", "x skip g b", epsilon=1e-3),
        node("SimplifiedLayerNormalization", "x g", epsilon=1e-3),
        contrib("FusedMatMul", "x skip", transB=1, alpha=0.5),
        contrib("FusedMatMul", "x m", transB=1),
        contrib("FusedConv", "x w", activation="LeakyRelu", activation_params=[0.3]),
        contrib("FusedConv", "x w - skip", activation="Clip", activation_params=[0.0, 1.0]),
        contrib("FusedGemm", "rows m b", activation="LeakyRelu", activation_alpha=0.2),
    ],
    ids=lambda fused: fused.op_type,
)
def test_onnx_runtimes_fused_operators(fused):
    feed = {"x": floats(2, 3, 4), "skip": floats(2, 3, 4, seed=1), "rows": floats(3, 4)}
    check(
        fused,
        feed,
        {"g": floats(4), "b": floats(4, seed=1), "m": floats(4, 4), "w": floats(3, 3, 1)},
    )


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"strides": [0, 1]}, "strides is"),
        ({"pads": [1, 1]}, "needs 4 value"),
        ({"kernel_shape": [2, 2]}, "does not match the weight"),
        ({"auto_pad": "SAME"}, "auto_pad is 'SAME'"),
        ({"group": 0}, "group is 0"),
        ({"group": 1.0}, "'group' has the wrong type"),
        ({"tiles": 2}, "'tiles' is not supported"),
    ],
)
def test_bad_convolution_is_refused(attributes, words):
    conv = node("Conv", "x w", name="stem", **attributes)
    with pytest.raises(requant.Error, match=rf"model.onnx: node 'stem' \(Conv\): .*{words}"):
        load(make_model(conv, {"x": floats(1, 2, 5, 5)}, {"w": floats(3, 2, 3, 3)}))
