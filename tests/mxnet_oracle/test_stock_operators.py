"""A file for stock MXNet runs there, or is refused."""

import json

import mxnet as mx
import numpy as np
import pytest

import stock_operators
from harness.checkpoint import Checkpoint
from harness.inference import run
from support import OPERATOR_ROUNDING, assert_close, seeded

FEED = {"data": np.random.default_rng(0).standard_normal((2, 3, 6, 6), np.float32) - 1}
DATA = mx.sym.var("data")


def layer_and_tail(folder, op, attrs, feed=FEED):
    layer = mx.sym.Convolution(DATA, kernel=(3,) * (feed["data"].ndim - 2), num_filter=4)
    file = seeded(mx.sym.tanh(layer, name="tail"), feed).save(folder / "x-symbol.json")
    graph = json.loads(file.read_text())
    graph["nodes"][-1] |= {"op": op, "attrs": attrs}
    file.write_text(json.dumps(graph))
    return file


def quantize_for_mxnet(requant, file, samples):
    np.save(file.parent / "x.npy", samples)
    flags = ["--calib", file.parent / "x.npy", "--target", "mxnet"]
    return requant("quantize", file, *flags, "-o", file.parent / "q-symbol.json", check=False)


def test_the_list_is_what_mxnet_says_of_every_operator(requant):
    assert stock_operators.LIST.read_text() == stock_operators.list_text(requant.path)


@pytest.mark.parametrize(
    ("op", "attrs", "lack"),
    [
        ("mish", {}, "has no such operator"),
        ("Activation", {"act_type": "mish"}, "has no act_type=mish"),
        ("zeros_like", {"dtype": "int32"}, "has no attribute 'dtype'"),
        ("Cast", {"dtype": "int16"}, "has no dtype=int16"),
        ("tile", {"reps": "(2, 2, 2, 2)"}, "tiles at most two axes"),
        ("Pad", {"mode": "constant", "pad_width": "(0, 0, 1, 1, 0, 0, 0, 0)"}, "pads only"),
        ("Pooling", {"kernel": "(2, 2)", "pool_type": "lp", "p_value": "4"}, "has no p_value"),
        ("_np_sum", {}, "has no tensors of shape []"),
    ],
)
def test_what_mxnet_lacks_is_refused(requant, tmp_path, op, attrs, lack):
    file = layer_and_tail(tmp_path, op, attrs)

    result = quantize_for_mxnet(requant, file, FEED["data"])

    assert f"node 'tail' ({op}): stock MXNet {lack}" in result.stderr
    assert not (tmp_path / "q-symbol.json").exists()


def test_a_missing_operator_is_refused_before_any_sample_is_run(requant, tmp_path):
    result = quantize_for_mxnet(
        requant, layer_and_tail(tmp_path, "mish", {}), np.ones((2, 5), "f4")
    )

    assert "stock MXNet has no such operator" in result.stderr


@pytest.mark.parametrize(
    ("op", "attrs", "rank"),
    [
        ("clip", {"a_min": "0.1"}, 4),
        ("clip", {"a_min": "None", "a_max": "0.1"}, 4),
        ("Pad", {"pad_width": "(0, 0, 0, 0, 1, 1, 2, 0)"}, 4),
        ("UpSampling", {"scale": "2", "sample_type": "nearest"}, 4),
        *[
            ("Pooling", {"global_pool": "True", "pool_type": kind}, rank)
            for kind in ("max", "avg")
            for rank in (3, 4, 5)
        ],
    ],
)
def test_attributes_that_only_mxnet_needs_are_written(requant, tmp_path, op, attrs, rank):
    shape = (8, 3, 6, 6, 6)[:rank]
    feed = {"data": np.random.default_rng(0).standard_normal(shape, np.float32)}
    file = layer_and_tail(tmp_path, op, attrs, feed)
    (expected,) = run(requant, file, feed=feed).values()

    requant("convert", file, "--shape", ",".join(map(str, shape)), "-o", tmp_path / "f-symbol.json")
    result = quantize_for_mxnet(requant, file, feed["data"])

    (in_float,) = Checkpoint.load(tmp_path / "f-symbol.json").run(feed)
    assert_close(in_float, expected, OPERATOR_ROUNDING)
    assert (tmp_path / "q-symbol.json").exists(), result.stderr
    (in_int8,) = Checkpoint.load(tmp_path / "q-symbol.json").run(feed)
    assert np.linalg.norm(in_int8 - expected) < 0.15 * np.linalg.norm(expected)


@pytest.mark.parametrize("pool_type", ["max", "avg", "sum"])
@pytest.mark.parametrize("convention", ["valid", "full"])
def test_old_pooling_equals_mxnets(requant, tmp_path, pool_type, convention):
    window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": convention}
    model = Checkpoint(mx.sym.Pooling_v1(DATA, pool_type=pool_type, **window), {})

    (actual,) = run(requant, model.save(tmp_path / "x-symbol.json"), feed=FEED).values()

    assert_close(actual, model.run(FEED)[0], OPERATOR_ROUNDING)


def test_a_float16_model_runs_in_mxnet_once_converted(requant, tmp_path):
    half = mx.sym.FullyConnected(mx.sym.cast(DATA, "float16"), num_hidden=3, name="fc")
    model = seeded(mx.sym.FullyConnected(DATA, num_hidden=3, name="fc"), FEED)
    file = Checkpoint(half, model.params).save(tmp_path / "x-symbol.json")

    requant("convert", file, "-o", tmp_path / "y-symbol.json")

    (actual,) = Checkpoint.load(tmp_path / "y-symbol.json").run(FEED)
    assert_close(actual, model.run(FEED)[0], OPERATOR_ROUNDING)
