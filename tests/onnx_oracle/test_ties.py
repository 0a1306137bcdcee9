"""Rounding makes no ties among values that are compared or ranked."""

import numpy as np
import pytest

import requant
from export_support import export
from onnx_support import floats, load, make_model, node, run, run_onnxruntime
from requant import sym

pytestmark = pytest.mark.filterwarnings("ignore:the int8 model is damaged")

WEIGHTS = {
    "first": floats(32, 3, 3, 3) / 5,
    "head": floats(4, 32, 1, 1) / 6,
    "after": floats(8, 4, 1, 1),
}
TARGETS = pytest.mark.parametrize(
    ("target", "mode"), [("requant", "smart"), ("requant", "full"), ("onnx", "smart")]
)


def waves(count, seed=0):
    """Smooth pictures, in which neighbours differ little."""
    y, x = np.mgrid[:24, :24] / 3
    a, b, c = floats(3, count, 3, 1, 1, seed=seed)
    return {"x": (np.sin(a * x + b * y + c) + np.cos(b * x - a * y)).astype(np.float32)}


def detector(*ending):
    """A heat map, which a further layer reads too."""
    nodes = [
        node("Conv", "x first", "a"),
        node("Tanh", "a", "b"),
        node("Conv", "b head", "logits"),
        node("Sigmoid", "logits", "heat"),
        node("Conv", "heat after", "more"),
        *ending,
    ]
    shapes = {"x": ("n", 3, 24, 24)}
    return make_model(nodes, waves(1), WEIGHTS, outputs=["y", "more"], shapes=shapes)


def results(model, target, mode, feed):
    # Repair would hide the ties of so small a model, by leaving most of it in float.
    int8 = requant.quantize(model, waves(16), target=target, mode=mode, disable=["repair"])
    assert int8.summary().int8_layers
    if target == "onnx":
        return run_onnxruntime(export(int8), feed, optimize=True)["y"]
    return run(int8, feed)["y"]


def assert_as_many_peaks(actual, expected):
    """Noise moves and splits some, but a plateau has neighbours that are both peaks."""
    assert np.sum(actual[..., 1:] * actual[..., :-1]) <= 0.01 * expected.sum()
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.05)


@TARGETS
@pytest.mark.parametrize("comparison", ["Equal", "GreaterOrEqual"])
def test_a_heat_map_has_no_plateaus(comparison, target, mode):
    pooling = node("MaxPool", "heat", "highest", kernel_shape=[3, 3], pads=[1] * 4)
    source, feed = detector(pooling, node(comparison, "heat highest")), waves(8, seed=1)
    expected = run_onnxruntime(source, feed)["y"]
    assert_as_many_peaks(results(load(source), target, mode, feed), expected)


@TARGETS
def test_nor_has_one_in_mxnet_operators(target, mode):
    def conv(data, name):
        outputs, _, *kernel = WEIGHTS[name].shape
        return sym.Convolution(data, sym.var(name), kernel=kernel, num_filter=outputs, no_bias=True)

    heat = conv(sym.tanh(conv(sym.var("x", (None, 3, 24, 24)), "first")), "head")
    highest = sym.Pooling(heat, kernel=(3, 3), pad=(1, 1), pool_type="max")
    outputs = {"y": sym.broadcast_equal(highest, heat), "more": conv(heat, "after")}
    model, feed = requant.Model.from_symbols(outputs, WEIGHTS), waves(8, seed=1)
    expected = run_onnxruntime(export(model), feed)["y"]
    assert_as_many_peaks(results(model, target, mode, feed), expected)


@TARGETS
def test_the_best_scores_differ(target, mode):
    count = node("Constant", "", "count", value_ints=[50])
    source = detector(count, node("Flatten", "heat", "all"), node("TopK", "all count", "y places"))
    best = results(load(source), target, mode, waves(8, seed=1))
    assert np.mean(best[:, 1:] == best[:, :-1]) < 0.05
