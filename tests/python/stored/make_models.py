"""Writes into a folder the float models and data from which the stored models are made."""

import sys
from pathlib import Path

import numpy as np

import requant
from requant import sym

rng = np.random.default_rng(0)
params = {}


def learned(name, *shape, mean=0.0):
    spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.2
    params[name] = rng.normal(mean, spread, shape).astype(np.float32)
    return sym.var(name)


def conv(x, name, inputs, outputs, size, groups=1):
    weight = learned(f"{name}_weight", outputs, inputs // groups, size, size)
    shape = {"kernel": (size, size), "pad": (size // 2, size // 2), "num_group": groups}
    bias = learned(f"{name}_bias", outputs)
    return sym.Convolution(x, weight, bias, num_filter=outputs, name=name, **shape)


def dense(x, name, inputs, outputs):
    weight, bias = learned(f"{name}_weight", outputs, inputs), learned(f"{name}_bias", outputs)
    return sym.FullyConnected(x, weight, bias, num_hidden=outputs, flatten=False, name=name)


def convolutions():
    stem = sym.relu(conv(sym.var("data", shape=(2, 3, 8, 8)), "stem", 3, 8, 3))
    depthwise = sym.clip(conv(stem, "depthwise", 8, 8, 3, groups=8), a_min=0, a_max=6)
    mixed = conv(depthwise, "mix", 8, 8, 1)
    residual = sym.relu(sym.elemwise_add(stem, mixed))
    gated = conv(sym.tanh(conv(residual, "gate", 8, 8, 1)), "after", 8, 8, 1)
    joined = sym.concat(residual, gated, dim=1)
    pooled = sym.Pooling(joined, kernel=(2, 2), stride=(2, 2), pool_type="max")
    last = sym.relu(conv(pooled, "last", 16, 8, 1))
    mean = sym.Pooling(last, kernel=(1, 1), global_pool=True, pool_type="avg")
    return dense(sym.flatten(mean), "scores", 8, 5), rng.normal(size=(64, 3, 8, 8))


def attention():
    table = learned("table", 12, 16)
    x = sym.Embedding(sym.var("data", shape=(2, 6)), table, input_dim=12, output_dim=16)
    x = sym.LayerNorm(x, learned("gamma", 16, mean=1), learned("beta", 16))
    query, key, value = (dense(x, name, 16, 16) for name in ("query", "key", "value"))
    weights = sym.softmax(sym.batch_dot(query, key, transpose_b=True) / 4, axis=-1)
    x = sym.elemwise_add(x, dense(sym.batch_dot(weights, value), "project", 16, 16))
    hidden = sym.LeakyReLU(dense(x, "widen", 16, 16), act_type="gelu")
    return dense(hidden, "narrow", 16, 4), rng.integers(0, 12, (64, 6))


def recurrence():
    steps = sym.swapaxes(sym.var("data", shape=(2, 5, 8)), dim1=0, dim2=1)
    zero = sym.zeros_like(sym.slice_axis(steps, axis=0, begin=0, end=1))
    weights = learned("lstm_parameters", 4 * 8 * (8 + 8 + 2))
    states = sym.RNN(steps, weights, zero, zero, mode="lstm", state_size=8, num_layers=1)
    return dense(sym.swapaxes(states, dim1=0, dim2=1), "scores", 8, 4), rng.normal(size=(64, 5, 8))


def groups():
    """For --weight-bits 4. Its last layer is tied to its table."""
    table = learned("table", 30, 56)
    x = sym.Embedding(sym.var("data", shape=(2, 6)), table, input_dim=30, output_dim=56)
    for name in ("first", "second", "third"):
        x = sym.elemwise_add(x, dense(sym.relu(x), name, 56, 56))
    scores = sym.FullyConnected(x, table, num_hidden=30, no_bias=True, flatten=False, name="scores")
    return scores, rng.integers(0, 30, (64, 6))


if __name__ == "__main__":
    for make in (convolutions, attention, recurrence, groups):
        params.clear()
        output, data = make()
        prefix = Path(sys.argv[1]) / make.__name__
        requant.Model.from_symbols(output, params).save(f"{prefix}-symbol.json")
        np.save(prefix, data.astype(np.float32))
