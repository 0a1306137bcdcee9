"""Each float operator, alone in a symbol file, gives what MXNet gives."""

import mxnet as mx
import numpy as np
import pytest

import plain_mxnet
from float_cases import CASES
from harness.checkpoint import Checkpoint
from harness.inference import run
from support import OPERATOR_ROUNDING, assert_close, random_params

VALUES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "positive": lambda rng, shape: rng.uniform(0.5, 2, shape),
    # Past where exp() overflows in float32.
    "large": lambda rng, shape: rng.normal(0, 60, shape),
    "indices": lambda rng, shape: rng.integers(0, 20, shape),
}


@pytest.fixture(scope="module")
def mxnet_worker():
    with plain_mxnet.start_worker() as worker:
        yield worker


def variants(case):
    """Which inputs come from a convolution, after which requant holds them channels-last."""
    images = [index for index, shape in enumerate(case.shapes) if len(shape) == 4]
    yield pytest.param(case, [], id=case.name)
    if images:
        yield pytest.param(case, images, id=f"{case.name}-after_conv")
    if len(images) > 1:
        yield pytest.param(case, images[-1:], id=f"{case.name}-last_after_conv")


def make_model(case, convolved):
    rng = np.random.default_rng(0)
    feed, inputs = {}, []
    for index, shape in enumerate(case.shapes):
        feed[f"data{index}"] = VALUES[case.values](rng, shape).astype(np.float32)
        data = mx.sym.var(f"data{index}")
        if index in convolved:
            data = mx.sym.Convolution(data, kernel=(1, 1), num_filter=shape[1], name=f"mix{index}")
        inputs.append(data)
    symbol = case.build(*inputs)
    params = random_params(rng, symbol, feed)
    if case.values == "positive":
        params = {name: array.abs() for name, array in params.items()}
    return Checkpoint(symbol, params), feed


@pytest.mark.parametrize(("case", "convolved"), [v for case in CASES for v in variants(case)])
def test_operator_equals_mxnet(requant, mxnet_worker, tmp_path, case, convolved):
    model, feed = make_model(case, convolved)
    symbol_file = model.save(tmp_path / "case-symbol.json")
    expected = mxnet_worker.submit(plain_mxnet.run_file, symbol_file, feed).result()

    outputs = run(requant, symbol_file, feed=feed)

    assert list(outputs) == model.symbol.list_outputs()
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert_close(actual, wanted, OPERATOR_ROUNDING)
