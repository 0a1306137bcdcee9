"""The operators for detection and segmentation give what MXNet gives, and quantize."""

import json

import mxnet as mx
import numpy as np
import pytest

from float_cases import find_operator
from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from support import OPERATOR_ROUNDING, assert_close, seeded
from vision_cases import CASES, PICTURES, REGIONS, case

FEED = {"data": PICTURES.astype(np.float32)}


def model_of(one):
    symbol = find_operator(one.operator)(*map(mx.sym.var, one.feed), name="node", **one.attrs)
    return Checkpoint(symbol, {f"node_{name}": mx.nd.array(x) for name, x in one.params.items()})


def conv(data, name, channels=8):
    return mx.sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=channels, name=name)


@pytest.mark.parametrize("one", CASES, ids=lambda one: one.name)
def test_operator_equals_mxnet(requant, tmp_path, one):
    model = model_of(one)

    outputs = run(requant, model.save(tmp_path / "case-symbol.json"), feed=one.feed)

    assert list(outputs) == model.symbol.list_outputs()
    for actual, expected in zip(outputs.values(), model.run(one.feed), strict=True):
        assert_close(actual, expected, OPERATOR_ROUNDING)


def resized(**attrs):
    return lambda x: mx.sym.contrib.BilinearResize2D(x, **attrs)


def deformed(x):
    offsets = 0.1 * conv(x, "offsets", 18)
    moved = mx.sym.contrib.DeformableConvolution(
        x, offsets, kernel=(3, 3), pad=(1, 1), num_filter=8
    )
    return mx.sym.BatchNorm(moved)


# What stands between two layers, and the operators that the quantized model may keep in float.
BETWEEN_LAYERS = {
    "resize": (resized(height=20, width=17), set()),
    "resize like": (lambda x: resized(like=x, mode="like")(resized(height=4, width=5)(x)), set()),
    "synchronized": (lambda x: mx.sym.contrib.SyncBatchNorm(x, key="between"), set()),
    "deformable": (deformed, {"_requant_deformed_patches", "_mul_scalar"}),
}


@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_quantizes_between_layers(requant, tmp_path, name):
    build, in_float = BETWEEN_LAYERS[name]
    model = seeded(conv(build(conv(mx.sym.var("data"), "first")), "last"), FEED)
    file, int8 = model.save(tmp_path / "float-symbol.json"), tmp_path / "int8-symbol.json"
    np.save(tmp_path / "data.npy", FEED["data"])

    # It is measured on its two calibration samples, where the room that `auto` leaves only costs.
    requant("quantize", file, "--calib", tmp_path / "data.npy", "--method", "mse", "-o", int8)

    operators = set(requant.json("inspect", int8)["operators"])
    assert {op for op in operators if "quantize" not in op} <= in_float
    assert not any("batch_norm" in op for op in operators)
    (actual,) = run(requant, int8, feed=FEED).values()
    assert sqnr_db(model.run(FEED)[0], actual) > 25


def rewritten(model, folder, old, new):
    file = model.save(folder / "model-symbol.json")
    assert f'"{old}"' in file.read_text()
    file.write_text(file.read_text().replace(f'"{old}"', f'"{new}"'))
    return file


def test_batch_norm_with_relu_folds(requant, tmp_path):
    """MXNet's own operator has its ReLU only on oneDNN, so the two parts are the oracle."""
    model = seeded(mx.sym.BatchNorm(conv(mx.sym.var("data"), "layer"), fix_gamma=False), FEED)
    file = rewritten(model, tmp_path, "BatchNorm", "_contrib_BatchNormWithReLU")

    (actual,) = run(requant, file, feed=FEED).values()

    assert_close(actual, np.maximum(model.run(FEED)[0], 0), OPERATOR_ROUNDING)
    profile = requant.json("bench", file, "--shape", "2,6,9,11", "--runs", 1, "--profile")
    assert "BatchNorm" not in json.dumps(profile)


def test_group_norm_by_channel_as_in_mxnet_2(requant, tmp_path):
    gamma, beta = np.random.default_rng(0).standard_normal((2, 6, 1, 1), np.float32)
    params = {"norm_gamma": mx.nd.array(gamma.ravel()), "norm_beta": mx.nd.array(beta.ravel())}
    model = Checkpoint(mx.sym.GroupNorm(mx.sym.var("data"), num_groups=2, name="norm"), params)
    plain = mx.nd.GroupNorm(mx.nd.array(PICTURES), mx.nd.ones(2), mx.nd.zeros(2), num_groups=2)

    (actual,) = run(requant, model.save(tmp_path / "x-symbol.json"), feed=FEED).values()

    assert_close(actual, plain.asnumpy() * gamma + beta, OPERATOR_ROUNDING)


@pytest.mark.parametrize("operator", ["_contrib_ROIAlign", "ROIPooling"])
def test_regions_that_lie_nowhere_give_zeros(requant, tmp_path, operator):
    regions = [[-1, 0, 0, 5, 5], [7, 0, 0, 5, 5], [0, *[np.nan] * 4], [0, 1e20, 1e20, 1e30, 1e30]]
    one = case(operator, PICTURES, regions, pooled_size=(2, 2), spatial_scale=1)

    file = model_of(one).save(tmp_path / "x-symbol.json")
    (actual,) = run(requant, file, feed=one.feed).values()

    np.testing.assert_array_equal(actual, np.zeros((4, 6, 2, 2)))


@pytest.mark.parametrize(
    ("one", "words"),
    [
        (case("_contrib_box_nms", REGIONS), "at least 6 columns"),
        (case("_contrib_box_iou", REGIONS, REGIONS), "4 coordinates"),
        (
            case("ROIPooling", PICTURES, REGIONS.T, pooled_size=(2, 2), spatial_scale=1),
            "regions, 5",
        ),
        (case("_contrib_BilinearResize2D", PICTURES, mode="odd_scale"), "scale_height"),
        (case("BilinearSampler", PICTURES, PICTURES), "batch, 2, height"),
    ],
)
def test_wrong_shapes_are_refused(requant, tmp_path, one, words):
    file = model_of(one).save(tmp_path / "x-symbol.json")
    shapes = [f"{name}={','.join(map(str, x.shape))}" for name, x in one.feed.items()]

    result = requant("inspect", file, "--shape", *shapes, check=False)

    assert result.returncode == 1
    assert "node 'node'" in result.stderr
    assert words in result.stderr
