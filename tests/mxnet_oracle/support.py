"""Seeded parameters, and the meaning of "equal to float rounding"."""

import mxnet as mx
import numpy as np

from harness.checkpoint import Checkpoint

# As a share of the largest output. Float32 has 7 digits; sums in another order lose one or two in
# an operator, and up to another through a whole network.
OPERATOR_ROUNDING = 1e-5
NETWORK_ROUNDING = 1e-4


def assert_close(actual, expected, rounding):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert 0 < np.abs(expected).max() < np.inf, "MXNet's output would prove nothing"
    np.testing.assert_allclose(actual, expected, rtol=0, atol=rounding * np.abs(expected).max())


def random_parameter(rng, name, shape):
    if len(shape) > 1:
        # This variance keeps a signal's size from layer to layer.
        return rng.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / np.prod(shape[1:])))
    if name.endswith(("_var", "_gamma")):
        return rng.uniform(0.5, 1.5, shape)
    return rng.normal(0, 0.2, shape)


def random_params(rng, symbol, feed):
    """A value for each variable that is neither fed nor a training label."""
    arguments, _, states = symbol.infer_shape(**{name: x.shape for name, x in feed.items()})
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    return {
        name: mx.nd.array(random_parameter(rng, name, shape))
        for name, shape in zip(names, arguments + states, strict=True)
        if name not in feed and not name.endswith("label")
    }


def seeded(symbol, feed):
    return Checkpoint(symbol, random_params(np.random.default_rng(0), symbol, feed))


def ends(*values):
    """Ranges as quantized operators take them: each min and each max is an array of its own."""
    return [np.array([value], np.float32) for value in values]
