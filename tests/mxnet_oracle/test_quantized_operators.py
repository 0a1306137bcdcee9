"""MXNet's quantized operators, in files that MXNet wrote, against MXNet's own kernels.

The wheel takes full scale as 127 and 255 in some operators and as 127.5 and 255.5 in others; we
always take 127 and 255. Each case that is not exact says which drift it allows.
"""

from dataclasses import dataclass, field

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint, exact_ndarray
from harness.inference import run
from support import OPERATOR_ROUNDING, assert_close, ends

IMAGE = (2, 6, 9, 11)
INT8_GAIN = 127.5 / 127
UINT8_GAIN = 255.5 / 255

rng = np.random.default_rng(0)


def floats(low, high, shape=IMAGE):
    return rng.uniform(low, high, shape).astype(np.float32)


def int8(shape=IMAGE, largest=127):
    return rng.integers(-largest, largest, shape, np.int8, endpoint=True)


def uint8(shape=IMAGE):
    return rng.integers(0, 255, shape, np.uint8, endpoint=True)


def int32(largest):
    return rng.integers(-largest, largest, IMAGE, np.int32)


def weights(shape):
    """Seven bits, since without VNNI MXNet's pairs of products would saturate."""
    return int8(shape, 63)


def calibrated(low, high):
    return {"min_calib_range": low, "max_calib_range": high}


@dataclass(frozen=True)
class Case:
    operator: str
    label: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    gain: float = 1  # our values over MXNet's, where its drift is one known factor
    codes: float = 0  # how far apart the integers may then be


CONVERSIONS = [
    Case("quantize", "int8", [floats(-2, 3), *ends(-2, 3)], {"out_type": "int8"}),
    Case("quantize", "uint8_saturates", [floats(-1, 4), *ends(0, 3)]),
    # MXNet saturates to -128, we to -127.
    Case(
        "quantize", "int8_saturates", [floats(-9, 9), *ends(-2, 3)], {"out_type": "int8"}, codes=1
    ),
    # Half a code at full scale, which can tip the rounding.
    Case("quantize_v2", "int8", [floats(-3, 2)], calibrated(-3, 2), codes=1),
    Case("quantize_v2", "range_of_data", [floats(-3, 2)], codes=1),
    Case(
        "quantize_v2", "uint8", [floats(0, 3)], {"out_type": "uint8", **calibrated(0, 2)}, codes=1
    ),
    Case(
        "quantize_v2", "auto_0", [floats(0, 3)], {"out_type": "auto", **calibrated(0, 3)}, codes=1
    ),
    Case(
        "quantize_v2", "auto", [floats(-1, 3)], {"out_type": "auto", **calibrated(-1, 3)}, codes=1
    ),
    Case("quantize_v2", "integer_data", [int8()], calibrated(-3, 3)),
    Case("dequantize", "int8", [int8(), *ends(-2, 3)], gain=INT8_GAIN),
    Case("dequantize", "uint8", [uint8(), *ends(0, 3)], gain=UINT8_GAIN),
    Case("requantize", "int8", [int32(10**6), *ends(-4000, 4000)], calibrated(-2, 1)),
    Case("requantize", "range_of_data", [int32(10**6), *ends(-4000, 4000)]),
    Case(
        "requantize",
        "uint8_saturates",
        [int32(10**6), *ends(-4000, 4000)],
        {"out_type": "auto", **calibrated(0, 1.5)},
    ),
]

NO_BIAS = {"num_hidden": 7, "no_bias": True}

DENSE = "quantized_fully_connected"

PRODUCTS = [
    Case(DENSE, "int8", [int8((3, 37)), weights((7, 37)), *ends(-2, 3, -1, 1)], NO_BIAS),
    Case(DENSE, "uint8", [uint8(), weights((7, 594)), *ends(0, 3, -1, 1)], NO_BIAS),
    Case(
        DENSE,
        "last_axis",
        [uint8((2, 3, 11)), weights((7, 11)), *ends(0, 3, -1, 1)],
        {**NO_BIAS, "flatten": False},
    ),
    # The bias reaches 127 * 255 * 0.1 / 3 = 1080 steps. MXNet's is 0.2% more, then truncated.
    Case(
        DENSE,
        "bias",
        [uint8((3, 37)), weights((7, 37)), int8((7,)), *ends(0, 3, -1, 1, -0.1, 0.1)],
        {"num_hidden": 7},
        codes=3,
    ),
]

WINDOW = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}
AVERAGE = {"pool_type": "avg", **WINDOW}
GLOBAL = {"pool_type": "avg", "global_pool": True, "kernel": (9, 11)}

RANGE_KEEPERS = [
    Case("quantized_pooling", "max_int8", [int8(), *ends(-2, 3)], WINDOW),
    Case("quantized_pooling", "max_uint8", [uint8(), *ends(0, 3)], WINDOW),
    Case(
        "quantized_pooling",
        "max_full",
        [int8(), *ends(-2, 3)],
        {"kernel": (2, 2), "stride": (2, 2), "pooling_convention": "full"},
    ),
    Case(
        "quantized_pooling", "max_3d", [uint8((2, 3, 4, 5, 6)), *ends(0, 3)], {"kernel": (2, 2, 3)}
    ),
    Case("quantized_pooling", "avg_int8", [int8(), *ends(-2, 3)], AVERAGE),
    Case("quantized_pooling", "avg_ties", [uint8(), *ends(0, 3)], {**AVERAGE, "kernel": (2, 2)}),
    Case("quantized_pooling", "avg_global", [uint8(), *ends(0, 3)], GLOBAL),
    # At the borders MXNet divides by 6 where we multiply by a sixth, so a tie may go either way.
    Case(
        "quantized_pooling",
        "avg_without_pad",
        [uint8(), *ends(0, 3)],
        {**AVERAGE, "count_include_pad": False},
        codes=1,
    ),
    Case("quantized_act", "relu", [int8(), *ends(-3, 2)], {"act_type": "relu"}),
    Case("quantized_flatten", "int8", [int8(), *ends(-2, 3)]),
    Case("quantized_flatten", "uint8", [uint8(), *ends(0, 3)]),
    Case(
        "quantized_embedding",
        "int8",
        [np.floor(floats(0, 20, (3, 5))), int8((20, 7)), *ends(-2, 3)],
        {"input_dim": 20, "output_dim": 7},
    ),
]

ADD, MUL = "quantized_elemwise_add", "quantized_elemwise_mul"
STATISTICS = [floats(0.5, 1.5, 6), floats(-1, 1, 6), floats(-1, 1, 6), floats(0.5, 1.5, 6)]
NORM = {"fix_gamma": False, **calibrated(-9.1, 9.1)}

RESCALERS = [
    # Between tensors of one type the drift cancels.
    Case("quantized_concat", "int8", [int8(), int8((2, 3, 9, 11)), *ends(-1, 1.13, -2.9, 2)]),
    Case("quantized_concat", "uint8", [uint8(), uint8(), *ends(0, 2.9, 0, 1.13)], {"dim": 2}),
    Case(ADD, "int8", [int8(), int8(), *ends(-1, 1.137, -2.903, 2)], calibrated(-4.111, 4.111)),
    Case(ADD, "uint8", [uint8(), uint8(), *ends(0, 1.137, 0, 2.903)], calibrated(0, 3.111)),
    # From uint8 to int8 it is 0.2%, a quarter of a code.
    Case("quantized_concat", "mixed", [uint8(), int8(), *ends(0, 2.9, -1, 1.13)], codes=1),
    # That, and MXNet rounds the uint8 side once before the sum.
    Case(ADD, "mixed", [uint8(), int8(), *ends(0, 2.9, -1, 1.13)], calibrated(-4.1, 4.1), codes=1),
    # Both sum in float32, whose steps near 2^31 are 128 apart; each rounds a few times.
    Case(ADD, "int32", [int8(), int8(), *ends(-1, 1.13, -2.9, 2)], gain=INT8_GAIN, codes=512),
    Case(MUL, "int32", [int8(), int8(), *ends(-1, 1.13, -2.9, 2)]),
    Case(
        MUL,
        "float",
        [int8(), int8(), *ends(-1, 1.13, -2.9, 2)],
        {"enable_float_output": True},
        gain=INT8_GAIN**2,
    ),
    # MXNet is 0.4% low (half a code) and truncates (one), and we round (a half): under 2 in all.
    Case(MUL, "int8", [int8(), int8(), *ends(-1, 1.13, -2.9, 2)], calibrated(-3.4, 3.4), codes=1),
    # The drift reaches only the shift, by a fraction of a code.
    Case("quantized_batch_norm", "int8", [int8(), *STATISTICS, *ends(-2, 3)], NORM, codes=1),
    # MXNet first rounds uint8 to int8, which moves an output by under half a code more.
    Case("quantized_batch_norm", "uint8", [uint8(), *STATISTICS, *ends(0, 3)], NORM, codes=1),
]

CASES = CONVERSIONS + PRODUCTS + RANGE_KEEPERS + RESCALERS


def make_model(case, stored):
    """With `stored`, all but the first input are parameters, as in a calibrated model."""
    arrays = {f"input{index}": array for index, array in enumerate(case.inputs)}
    attrs = dict(case.attrs)
    if case.operator == "quantized_concat":
        attrs["num_args"] = len(arrays) // 3
    inputs = [mx.sym.var(name) for name in arrays]
    if attrs.get("no_bias"):
        inputs.insert(2, None)  # Python's signature keeps the bias's place.
    symbol = getattr(mx.sym.contrib, case.operator)(*inputs, name="node", **attrs)
    feed = {name: arrays[name] for name in (["input0"] if stored else symbol.list_arguments())}
    params = {name: exact_ndarray(array) for name, array in arrays.items() if name not in feed}
    return Checkpoint(symbol, params), feed


def full_scale(low, high):
    """All that a range without a zero point means."""
    return max(abs(low.item()), abs(high.item()))


@pytest.mark.parametrize("stored", [False, True], ids=["fed", "stored"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.operator}-{case.label}")
def test_operator_is_within_mxnets_drift(requant, tmp_path, case, stored):
    model, feed = make_model(case, stored)
    expected, *expected_range = model.run(feed)

    outputs = run(requant, model.save(tmp_path / "case-symbol.json"), feed=feed)

    assert list(outputs) == model.symbol.list_outputs()
    actual, *actual_range = outputs.values()
    if expected.dtype == np.float32:
        assert_close(actual, expected * np.float32(case.gain), OPERATOR_ROUNDING)
        return
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected * np.float64(case.gain), rtol=0, atol=case.codes)
    assert full_scale(*actual_range) == pytest.approx(full_scale(*expected_range), rel=1e-6)
    if actual.dtype == np.uint8:
        assert actual_range[0] >= 0, "a negative min would give the codes a zero point"
