"""Convolutions and pooling with a layout such as NHWC.

MXNet convolves so only on a GPU. So the expected values come from the same network with its
channels first.
"""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.metrics import sqnr_db
from networks import DATA, S, conv, dense, operators, optimized, relu, seeded_network
from support import NETWORK_ROUNDING, assert_close

LAYOUTS = {3: ("NCW", "NWC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}


def to_last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def residual_network(x, layout):
    kernel, axis = (3,) * (len(layout) - 2), layout.index("C")
    first = relu(S.BatchNorm(conv(x, kernel, layout=layout), axis=axis, fix_gamma=False))
    second = relu(conv(first, kernel, layout=layout, num_group=2) + first)
    joined = S.softmax(S.concat(first, second, dim=axis), axis=axis)
    return S.Pooling(joined, kernel=kernel, pool_type="avg", layout=layout)


def upsampler(x, layout):
    return S.Deconvolution(x, kernel=(2, 3), stride=(2, 1), num_filter=5, layout=layout)


def twins(build, data):
    """The network with its channels last, its input, and what it should give."""
    first, last = LAYOUTS[data.ndim]
    usual = seeded_network(lambda x: build(x, first), data)
    with mx.name.NameManager():
        symbol = build(S.var("data"), last)
    params = {
        name: mx.nd.array(to_last(array.asnumpy())) if array.ndim > 1 else array
        for name, array in usual.params.items()
    }
    return Checkpoint(symbol, params), to_last(data), to_last(usual.run({"data": data})[0])


@pytest.mark.parametrize(
    ("build", "shape"),
    [(residual_network, (12, 12)), (residual_network, (4, 6, 6)), (upsampler, (9, 16))],
)
def test_a_network_loads(package, build, shape, tmp_path):
    model, x, expected = twins(build, DATA.reshape(16, 8, *shape))
    loaded = package.load(model.save(tmp_path / "float-symbol.json"), shapes={"data": x.shape})
    assert_close(*package.Session(loaded).run(x).values(), expected, NETWORK_ROUNDING)
    loaded.save(tmp_path / "float.onnx")
    written = package.load(tmp_path / "float.onnx")
    assert_close(*package.Session(written).run(x).values(), expected, NETWORK_ROUNDING)


@pytest.mark.usefixtures("plugin")
def test_it_quantizes_like_any_other(package, tmp_path):
    model, x, expected = twins(residual_network, DATA)
    loaded = package.load(model.save(tmp_path / "float-symbol.json"))
    statistics = package.calibrate(loaded, x)
    statistics.save(tmp_path / "statistics.npz")
    int8 = package.quantize(loaded, statistics=statistics)
    summary = int8.summary()
    assert summary.int8_layers == ["convolution0", "convolution1"]
    assert not any("norm" in op.lower() for op in summary.operators)
    [alone] = package.Session(int8).run(x).values()
    assert 25 < sqnr_db(expected, alone) < 70

    fast = optimized(model, calibration=tmp_path / "statistics.npz")
    np.testing.assert_array_equal(*fast.run({"data": x}), alone)
    symbol, args, aux = package.mxnet.quantize_model(
        model.symbol,
        model.arguments(),
        model.states(),
        calib_mode="naive",
        calib_data=mx.io.NDArrayIter(x, batch_size=8),
    )
    assert 25 < sqnr_db(expected, *Checkpoint(symbol, args | aux).run({"data": x})) < 70


@pytest.mark.parametrize(
    "attrs", [{"pool_type": "max", "stride": 2}, {"pool_type": "avg", "global_pool": True}], ids=str
)
@pytest.mark.parametrize("shape", [(144,), (9, 16), (4, 6, 6)])
@pytest.mark.usefixtures("plugin")
def test_pooling_is_mxnets(package, shape, attrs, tmp_path):
    def build(x):
        window = {"kernel": (2,) * len(shape), "stride": (attrs.get("stride", 1),) * len(shape)}
        return dense(S.Pooling(x, layout=LAYOUTS[data.ndim][1], **attrs | window))

    data = DATA.reshape(16, *shape, 8)
    model = seeded_network(build, data)
    [expected] = model.run({"data": data})
    loaded = package.load(model.save(tmp_path / "float-symbol.json"))
    assert_close(*package.Session(loaded).run(data).values(), expected, NETWORK_ROUNDING)
    fast = optimized(model)
    assert operators(fast.symbol) == ["_requant_part", "_copy"]
    assert 25 < sqnr_db(expected, *fast.run({"data": data})) < 70
