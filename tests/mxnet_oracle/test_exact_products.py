"""Int8 convolutions and matrix products give the exact sum, for any weights, on every kernel.

The wheel's quantized_conv is broken, and its products saturate without VNNI. So the oracle is
MXNet's float operator on the integers, which is exact while sums stay under 2^24.
"""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint, exact_ndarray
from harness.inference import run
from support import ends

PADDED = {"kernel": (3, 3), "pad": (1, 1)}

# The shape of the data, and the attributes.
LAYERS = {
    "3x3": ((2, 16, 9, 11), {**PADDED, "num_filter": 19}),
    "3x3_wide": ((1, 48, 14, 14), {**PADDED, "num_filter": 32}),
    "1x1": ((2, 35, 5, 7), {"kernel": (1, 1), "num_filter": 33}),
    "1x1_strided": ((2, 8, 9, 11), {"kernel": (1, 1), "stride": (2, 2), "num_filter": 16}),
    "stem": ((1, 3, 20, 23), {"kernel": (7, 7), "stride": (2, 2), "pad": (3, 3), "num_filter": 8}),
    "grey": ((2, 1, 12, 12), {"kernel": (5, 5), "num_filter": 6}),
    "uneven": ((2, 5, 9, 11), {"kernel": (2, 5), "stride": (2, 3), "pad": (0, 2), "num_filter": 4}),
    "dilated": ((2, 6, 9, 11), {**PADDED, "dilate": (2, 3), "num_filter": 5}),
    "grouped": ((2, 6, 9, 11), {**PADDED, "num_filter": 9, "num_group": 3}),
    "depthwise": ((2, 35, 9, 11), {**PADDED, "stride": (2, 2), "num_filter": 35, "num_group": 35}),
    "multiplier": ((2, 6, 9, 11), {**PADDED, "num_filter": 12, "num_group": 6}),
    "1d": ((2, 6, 11), {"kernel": (3,), "pad": (1,), "num_filter": 5}),
    "3d": ((2, 4, 5, 6, 7), {"kernel": (2, 3, 3), "pad": (1, 0, 1), "num_filter": 5}),
    "dense": ((3, 37), {"num_hidden": 19}),
    "dense_flattens": ((2, 6, 5, 7), {"num_hidden": 7}),
}

# Type, range and zero point. Each range makes a step of 1/4.
ENCODINGS = {
    "int8": (np.int8, (-31.75, 31.75), 0),
    "uint8": (np.uint8, (0, 63.75), 0),
    "affine": (np.uint8, (-25, 38.75), 100),
}
WEIGHT_RANGE = (-63.5, 63.5)  # a step of 1/2, so that a sum's is 1/8
BIAS_RANGE = (-127, 127)  # a step of 1, or 8 of the sum's


def codes(rng, dtype, shape, fill):
    limits = np.iinfo(dtype)
    if fill == "largest":
        return np.full(shape, limits.max, dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("fill", ["random", "largest"])
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("layer", LAYERS)
def test_sum_is_exact(requant, tmp_path, layer, encoding, fill):
    shape, attrs = LAYERS[layer]
    dtype, data_range, zero_point = ENCODINGS[encoding]
    if "kernel" in attrs:
        in_float, in_int8 = mx.sym.Convolution, mx.sym.contrib.quantized_conv
    else:
        in_float, in_int8 = mx.sym.FullyConnected, mx.sym.contrib.quantized_fully_connected
    twin = in_float(*map(mx.sym.var, ["data", "weight", "bias"]), **attrs)
    _, weight_shape, bias_shape = twin.infer_shape(data=shape)[0]

    rng = np.random.default_rng(0)
    data = codes(rng, dtype, shape, fill)
    weight = codes(rng, np.int8, weight_shape, fill)
    bias = codes(rng, np.int8, bias_shape, "random")
    integers = {"data": data - float(zero_point), "weight": weight, "bias": 8.0 * bias}
    (expected,) = Checkpoint(twin, {}).run({k: x.astype(np.float32) for k, x in integers.items()})
    assert np.abs(expected).max() < 2**24

    names = ["weight", "bias"]
    names += [f"{end}_{name}" for name in ("data", "weight", "bias") for end in ("min", "max")]
    arrays = [weight, bias, *ends(*data_range, *WEIGHT_RANGE, *BIAS_RANGE)]
    symbol = in_int8(*map(mx.sym.var, ["data", *names]), **attrs)
    params = dict(zip(names, map(exact_ndarray, arrays), strict=True))
    symbol_file = Checkpoint(symbol, params).save(tmp_path / "case-symbol.json")

    for env in ({}, {"REQUANT_ISA": "scalar"}):
        actual, _, high = run(requant, symbol_file, feed={"data": data}, env=env).values()
        assert actual.dtype == np.int32
        np.testing.assert_array_equal(actual, expected, err_msg=f"with {env}")
        np.testing.assert_allclose(high, (2**31 - 1) / 8, rtol=1e-6)
