"""MXNet's _while_loop and _cond."""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from support import assert_close

S = mx.sym
UNITS, MOST_STEPS = 16, 6


def normal(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dense(x, name):
    return S.FullyConnected(x, num_hidden=UNITS, no_bias=True, name=name)


def with_weights(symbol):
    names = [name for name in symbol.list_arguments() if name.endswith("_weight")]
    weights = {n: mx.nd.array(normal(UNITS, UNITS, seed=i) / 4) for i, n in enumerate(names)}
    return Checkpoint(symbol, weights)


def counting_loop():
    drive = dense(S.var("data"), "ahead")

    def step(count, state):
        state = S.tanh(dense(state, "cell") + drive)
        return 2 * state, [count + 1, state]

    rows, states = S.contrib.while_loop(
        lambda count, _: count < S.var("steps"), step, [S.zeros(1), S.var("data")], MOST_STEPS
    )
    return with_weights(S.Group([rows, *states]))


def feed_of(steps, seed=1):
    return {"data": normal(4, UNITS, seed=seed), "steps": np.float32([steps])}


@pytest.mark.parametrize("ending", [None, "copy-symbol.json", "copy.onnx"])
def test_while_loop(requant, tmp_path, ending):
    model = counting_loop()
    path = model.save(tmp_path / "loop-symbol.json")
    if ending:
        shapes = "--shape", f"data=-1,{UNITS}", "--shape", "steps=1"
        requant("convert", path, *shapes, "-o", tmp_path / ending)
        path = tmp_path / ending
    # MXNet itself fails for a loop without a step.
    rows, _, state = run(requant, path, feed=feed_of(0)).values()
    np.testing.assert_array_equal(rows, np.zeros((MOST_STEPS, 4, UNITS), np.float32))
    np.testing.assert_array_equal(state, feed_of(0)["data"])
    for steps in (2, MOST_STEPS + 3):
        rows, *states = run(requant, path, feed=feed_of(steps)).values()
        expected_rows, *expected_states = model.run(feed_of(steps))
        expected_rows[steps:] = 0  # MXNet leaves them unset.
        for actual, expected in zip(
            [rows, *states], [expected_rows, *expected_states], strict=True
        ):
            assert_close(actual, expected, 1e-5)


def test_a_layer_in_a_while_loop_is_quantized(requant, tmp_path):
    model = counting_loop()
    folder = tmp_path / "calibration"
    folder.mkdir()
    for seed in range(2, 18):
        np.savez(folder / f"{seed}.npz", **feed_of(MOST_STEPS, seed))
    int8 = tmp_path / "int8-symbol.json"
    requant("quantize", model.save(tmp_path / "loop-symbol.json"), "--calib", folder, "-o", int8)

    assert requant.json("inspect", int8)["int8_layers"] == ["ahead", "cell"]
    rows, *_ = run(requant, int8, feed=feed_of(MOST_STEPS)).values()
    assert sqnr_db(model.run(feed_of(MOST_STEPS))[0], rows) > 30


def test_cond_with_a_foreach_in_a_while_loop(requant, tmp_path):
    def summed(x):
        rows, _ = S.contrib.foreach(lambda row, total: (total + row,) * 2, x, S.zeros(UNITS))
        return rows

    def step(count, x):
        x = S.contrib.cond(count % 2, lambda: summed(x), lambda: dense(x, "even"))
        return [], [count + 1, x]

    _, states = S.contrib.while_loop(
        lambda count, _: count < S.var("steps"), step, [S.zeros(1), S.var("data")], MOST_STEPS
    )
    model = with_weights(states[1])
    path = model.save(tmp_path / "nested-symbol.json")
    (actual,) = run(requant, path, feed=feed_of(3)).values()
    assert_close(actual, model.run(feed_of(3))[0], 1e-5)
