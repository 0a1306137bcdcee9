"""Resizing, boxes and regions, where ONNX's node tests leave gaps."""

import itertools

import numpy as np
import pytest

import requant
from onnx_support import check, floats, load, make_model, node, run, run_onnxruntime

FEED = {"x": floats(2, 5, 6, 7)}
COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
MODES = [{"nearest_mode": name} for name in ROUNDINGS] + [{"mode": "linear"}, {"mode": "cubic"}]
TARGETS = [
    ("x - s", np.float32([1, 1, 2, 3])),
    ("x - s", np.float32([1, 1, 0.6, 1.7])),
    ("x - - s", np.int64([2, 5, 4, 16])),
]


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_resize(coordinates):
    for mode, (inputs, target) in itertools.product(MODES, TARGETS):
        resize = node("Resize", inputs, coordinate_transformation_mode=coordinates, **mode)
        check(resize, FEED, {"s": target})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_spellings_of_resize(mode):
    scales = np.float32([1, 1, 2, 1.5])
    check(node("Upsample", "x", mode=mode, scales=scales.tolist()), FEED, opset=7)
    check(node("Upsample", "x s", mode=mode), FEED, {"s": scales}, opset=9)
    check(node("Resize", "x s", mode=mode), FEED, {"s": np.float32([1, 1, 0.6, 2])}, opset=10)
    constants = {"none": np.float32([]), "s": np.int64([2, 5, 9, 9])}
    check(node("Resize", "x none none s", mode=mode), FEED, constants, opset=11)


def test_resize_of_volumes_and_of_integers():
    trilinear = node("Resize", "x - s", mode="linear")
    check(trilinear, {"x": floats(1, 2, 3, 4, 5)}, {"s": np.float32([1, 1, 2, 0.5, 1.5])})
    labels = {"x": np.arange(24, dtype=np.int32).reshape(1, 2, 3, 4)}
    check(node("Resize", "x - s"), labels, {"s": np.float32([1, 1, 2, 2])})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_a_computed_size_runs_in_int8(mode):
    nodes = [
        node("Conv", "x w", "wide", pads=[1] * 4),
        node("Conv", "wide w", "small", strides=[2, 2]),
        node("Shape", "wide", "size"),
        node("Resize", "small - - size", "large", mode=mode),
        node("Conv", "large w"),
    ]
    proto = make_model(nodes, FEED, {"w": floats(5, 5, 3, 3)}, shapes={"x": ["n", 5, "h", "w"]})

    int8 = requant.quantize(load(proto), calib=[FEED])

    operators = int8.summary().operators
    assert (operators["_requant_quantized_resize"], operators["_contrib_quantize_v2"]) == (1, 1)
    for feed in (FEED, {"x": floats(1, 5, 12, 9)}):
        expected = run_onnxruntime(proto, feed)["y"]
        assert np.linalg.norm(run(int8, feed)["y"] - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_codes_are_blended_and_rounded_once(dtype):
    """At twice the size all weights are sixteenths, so the float result is exact."""
    codes = np.random.default_rng(0).integers(0, 256, (1, 3, 9, 21)).astype(dtype)
    resize, constants = node("Resize", "x - s", mode="linear"), {"s": np.float32([1, 1, 2, 2])}
    real = {"x": codes.astype(np.float32)}

    actual = run(load(make_model(resize, {"x": codes}, constants)), {"x": codes})["y"]

    expected = run_onnxruntime(make_model(resize, real, constants), real)["y"]
    np.testing.assert_array_equal(actual, np.rint(expected).astype(dtype))


@pytest.mark.parametrize(
    ("scales", "words"), [([1, 1, 2], "4 values"), ([1, 1, 0, 1], "scaled by 0")]
)
def test_wrong_scales_are_refused(scales, words):
    with pytest.raises(requant.Error, match=words):
        load(make_model(node("Resize", "x - s"), FEED, {"s": np.float32(scales)}))


@pytest.mark.parametrize("least", [0.0, 9.0], ids=["ties", "none left"])
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression(least, centred):
    feed = {"boxes": np.abs(floats(2, 40, 4)), "scores": np.round(floats(2, 3, 40))}
    limits = {"most": np.int64([2**62]), "iou": np.float32([0.3]), "least": np.float32([least])}
    suppress = node("NonMaxSuppression", "boxes scores most iou least", center_point_box=centred)
    check(suppress, feed, limits)


@pytest.mark.parametrize("count", [0, 6])
@pytest.mark.parametrize(("mode", "samples"), [("avg", 0), ("avg", 2), ("max", 1), ("max", 0)])
def test_roi_align(count, mode, samples):
    starts = 3 * floats(count, 2) + 4
    feed = FEED | {"rois": np.hstack([starts, starts + 5]), "at": np.arange(count) % 2}
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.7}
    check(node("RoiAlign", "x rois at", mode=mode, sampling_ratio=samples, **attributes), feed)


def test_max_roi_pool():
    feed = FEED | {"rois": np.float32([[1, 0, 1, 9, 7], [0, 3, 3, 4, 20]])}
    check(node("MaxRoiPool", "x rois", pooled_shape=[2, 3], spatial_scale=0.5), feed)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(padding, mode, aligned):
    sample = node("GridSample", "x grid", mode=mode, padding_mode=padding, align_corners=aligned)
    check(sample, FEED | {"grid": 2 * floats(2, 4, 9, 2)})
