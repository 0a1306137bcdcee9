"""ONNX Runtime computes from the exported operators for detection what requant does."""

import numpy as np
import pytest

import requant
from export_support import check_export, export, model_of, operators_in
from onnx_support import assert_same, floats, load, make_model, node, run, run_onnxruntime
from requant import sym
from vision_cases import CASES, PICTURES

FEED = {"x": PICTURES.astype(np.float32)}


@pytest.mark.parametrize("one", CASES, ids=lambda one: one.name)
def test_operator(one):
    def build(*inputs):
        return list(getattr(sym, one.operator)(*inputs, name="op", **one.attrs))

    arrays, params = one.feed.values(), {f"op_{name}": x for name, x in one.params.items()}
    model, feed = model_of(build, *arrays, params=params, shapes=[x.shape for x in arrays])
    read_back = load(check_export(model, feed, atol=1e-4))
    for name, value in run(read_back, feed).items():
        assert_same(value, run(model, feed)[name], atol=1e-4)

    with_open_extents = export(model_of(build, *arrays, params=params)[0], checked=False)
    for name, value in run_onnxruntime(with_open_extents, feed).items():
        assert_same(run(model, feed)[name], value, atol=1e-4)


CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
CONSTANTS = {
    "scales": np.float32([1, 1, 2, 1.5]),
    "halves": np.float32([1, 1, 0.6, 0.6]),
    "sizes": np.int64([5, 12]),
    "roi": np.float32([0.1, 0.3, 1.2, 0.9]),
    "boxes": np.abs(floats(2, 11, 4)),
    "most": np.int64([3]),
}


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        (node("Upsample", "x scales"), 9),
        (node("Resize", "x halves"), 10),
        (node("Resize", "x - scales", mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1), 13),
        (node("Resize", "x - - sizes", axes=[3, 2], mode="linear"), 18),
        (node("Resize", "x roi - sizes", axes=[3, 2], mode="linear", **CROP), 18),
        (
            [
                node("ReduceMax", "x", "scores", axes=[2], keepdims=0),
                node("NonMaxSuppression", "boxes scores most"),
            ],
            13,
        ),
    ],
)
def test_what_came_from_onnx_goes_back(nodes, opset):
    check_export(load(make_model(nodes, FEED, CONSTANTS, opset=opset)), FEED)


def test_quantized_resize():
    def conv(data, name):
        return sym.Convolution(data, kernel=(1, 1), num_filter=6, no_bias=True, name=name)

    first = conv(sym.var("x", (None, 6, None, None)), "first")
    last = conv(sym.BilinearResize2D(first, height=14, width=5), "last")
    params = {"first_weight": floats(6, 6, 1, 1), "last_weight": floats(6, 6, 1, 1, seed=1)}
    int8 = requant.quantize(requant.Model.from_symbols(last, params), calib=[FEED], target="onnx")

    proto = export(int8)

    assert "Resize" in operators_in(proto)
    (actual,), (expected,) = run_onnxruntime(proto, FEED).values(), run(int8, FEED).values()
    assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected)
