"""`smart` keeps out of int8 where it would be slower."""

import numpy as np
import pytest

import requant
from requant import sym

RANDOM = np.random.default_rng(0)
DATA = RANDOM.standard_normal((2, 3, 200, 200), np.float32)


def conv(data, name, filters, kernel):
    return sym.Convolution(
        data, num_filter=filters, kernel=(kernel, kernel), no_bias=True, name=name
    )


def model_of(output, **shapes):
    weights = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return requant.Model.from_symbols(output, weights)


@pytest.mark.parametrize(("mode", "in_float"), [("smart", ["colours"]), ("full", [])])
def test_a_light_layer_between_float_nodes_stays_in_float(mode, in_float):
    # LRN has no int8 form, so each layer is a part of its own.
    light = sym.LRN(conv(sym.var("data"), "colours", 3, 1), nsize=3)
    model = model_of(
        conv(light, "heavy", 16, 5), colours_weight=(3, 3, 1, 1), heavy_weight=(16, 3, 5, 5)
    )
    int8 = requant.quantize(model, [DATA], mode=mode, method="naive")
    assert int8.summary().float_layers == in_float


def test_a_model_of_only_such_a_layer_is_quantized_with_a_warning():
    model = model_of(conv(sym.var("data"), "colours", 3, 1), colours_weight=(3, 3, 1, 1))
    with pytest.warns(UserWarning, match="slower than float in 'colours'"):
        int8 = requant.quantize(model, [DATA], method="naive")
    assert int8.summary().float_layers == []
