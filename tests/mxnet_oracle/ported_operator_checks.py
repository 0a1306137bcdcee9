"""Run by test_ported_operator.py, once the example is loaded. The oracle is MXNet's khatri_rao."""

import json

import mxnet as mx
import numpy as np
import pytest

import requant

rng = np.random.default_rng(0)
nd, S = mx.nd, mx.sym


def operands():
    """The inputs, with a step of 1 and of 0.5, and the exact product."""
    lhs, rhs = rng.integers(0, 256, (3, 7)), rng.integers(-127, 128, (4, 7))
    ends = [nd.array([end]) for end in (-100, 155, -63.5, 63.5)]
    codes = [nd.array(lhs, dtype="uint8"), nd.array(rhs, dtype="int8")]
    return codes + ends, nd.khatri_rao(nd.array(lhs - 100), nd.array(rhs / 2)).asnumpy()


def check_the_codes():
    inputs, exact = operands()
    sums = nd.requant_quantized_khatri_rao(*inputs)
    np.testing.assert_array_equal(sums[0].asnumpy(), 2 * exact)
    np.testing.assert_allclose(nd.requant_dequantize(*sums).asnumpy(), exact, rtol=1e-6)
    for out_type, low, high, zero_point in [("int8", -127, 127, 0), ("uint8", 0, 255, 55)]:
        ends = {
            "min_calib_range": 16 * (low - zero_point),
            "max_calib_range": 16 * (high - zero_point),
        }
        codes = nd.requant_quantized_khatri_rao(*inputs, out_type=out_type, **ends)[0].asnumpy()
        assert codes.dtype == out_type
        np.testing.assert_array_equal(codes, (np.round(exact / 16) + zero_point).clip(low, high))


def check_requests_storage_and_gradients():
    inputs, exact = operands()
    out = [nd.ones(exact.shape, dtype="int32"), inputs[2], inputs[3]]
    nd.requant_quantized_khatri_rao(*inputs, out=out)
    np.testing.assert_allclose(nd.requant_dequantize(*out).asnumpy(), exact, rtol=1e-6)

    inputs, _ = operands()
    with pytest.raises(mx.MXNetError, match="not dense"):
        nd.requant_quantized_khatri_rao(inputs[0].tostype("csr"), *inputs[1:])

    inputs[2].attach_grad()
    inputs[2].grad[:] = 1
    with mx.autograd.record():
        real = nd.requant_dequantize(*nd.requant_quantized_khatri_rao(*inputs))
    real.backward()
    assert inputs[2].grad.asscalar() == 0


def quantized_nodes(symbol, x, calibrates):
    """Through the plugin. Gives the nodes of the int8 model, once that is found close to float."""
    shapes = dict(zip(symbol.list_arguments(), symbol.infer_shape(data=x.shape)[0], strict=True))
    args = {name: nd.array(rng.normal(0, 0.3, shapes[name])) for name in shapes if name != "data"}
    [expected] = symbol.eval(data=x, **args)
    options = {"shape_dict": {"data": x.shape}}
    if calibrates:
        options["calibration"] = "statistics.npz"
        requant.mxnet.calibrate(symbol, args, {}, x).save("statistics.npz")
    fast = symbol.optimize_for(
        "requant", args, {}, method="naive" if calibrates else "none", **options
    )
    [actual] = fast.eval(data=x, **args)
    assert 1e-4 < ((actual - expected).norm() / expected.norm()).asscalar() < 0.05
    mx.model.save_checkpoint("fast", 0, fast, args, {})
    symbol_file, _ = requant.load("fast").save("own-symbol.json")
    return json.loads(symbol_file.read_text())["nodes"]


def check_quantizing():
    x = nd.array(rng.normal(size=(64, 16, 4, 4)))

    def layer(data, outputs):
        return S.Convolution(data, kernel=(1, 1), num_filter=outputs)

    def as_matrix(data):
        return data.transpose((1, 0, 2, 3)).reshape((0, -1))

    data = S.var("data")
    product = S.khatri_rao(as_matrix(layer(data, 6)), as_matrix(layer(data, 4)))
    between = layer(product.reshape((24, -1, 4, 4)).transpose((1, 0, 2, 3)), 8)
    for calibrates in (True, False):
        nodes = quantized_nodes(between, x, calibrates)
        [place] = [i for i, node in enumerate(nodes) if node["op"] == "quantized_khatri_rao"]
        [reader] = [node["op"] for node in nodes if [place, 0, 0] in node["inputs"]]
        assert ("max_calib_range" in nodes[place].get("attrs", {})) == calibrates
        assert (reader == "_contrib_requantize") != calibrates, reader

    # With kSupport, it stays in float where no int8 layer comes before it.
    alone = S.FullyConnected(
        S.khatri_rao(as_matrix(data), as_matrix(data)).transpose(), num_hidden=8
    )
    assert "khatri_rao" in [node["op"] for node in quantized_nodes(alone, x, calibrates=True)]


check_the_codes()
check_requests_storage_and_gradients()
check_quantizing()
