"""BERT's fused self-attention products and masked softmax give what MXNet gives."""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from support import OPERATOR_ROUNDING, assert_close

TIME, OTHER_TIME, BATCH, HEADS, WIDTH = 7, 5, 2, 3, 4
ALL = HEADS * WIDTH


def check(requant, tmp_path, operator, arrays, **attrs):
    feed = {f"data{index}": array for index, array in enumerate(arrays)}
    symbol = operator(*(mx.sym.var(name) for name in feed), **attrs)
    (expected,) = symbol.eval(**{name: mx.nd.array(x, dtype=x.dtype) for name, x in feed.items()})
    path = Checkpoint(symbol, {}).save(tmp_path / "case-symbol.json")
    (actual,) = run(requant, path, feed=feed).values()
    assert_close(actual, expected.asnumpy(), OPERATOR_ROUNDING)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("selfatt_qk", [(TIME, BATCH, 3 * ALL)]),
        ("selfatt_valatt", [(TIME, BATCH, 3 * ALL), (BATCH * HEADS, TIME, TIME)]),
        ("encdec_qk", [(TIME, BATCH, ALL), (OTHER_TIME, BATCH, 2 * ALL)]),
        ("encdec_valatt", [(OTHER_TIME, BATCH, 2 * ALL), (BATCH * HEADS, TIME, OTHER_TIME)]),
    ],
)
def test_interleaved_products(requant, tmp_path, name, shapes):
    operator = getattr(mx.sym.contrib, f"interleaved_matmul_{name}")
    check(requant, tmp_path, operator, normal(*shapes), heads=HEADS)


def test_div_sqrt_dim(requant, tmp_path):
    check(requant, tmp_path, mx.sym.contrib.div_sqrt_dim, normal((2, 3, 10)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_with_length(requant, tmp_path, axis):
    (data,) = normal((4, 5, 19))
    extent = data.shape[axis]
    lengths = np.random.default_rng(1).integers(1, extent + 1, data.sum(axis).shape, np.int32)
    lengths.flat[0] = 0
    check(requant, tmp_path, mx.sym.softmax, [data, lengths], axis=axis, use_length=True)
