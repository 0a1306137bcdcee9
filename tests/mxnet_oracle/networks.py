"""Small networks with seeded weights, one for each way in which MXNet's int8 nodes meet."""

import json

import mxnet as mx
import numpy as np

from harness.checkpoint import Checkpoint
from support import random_params
from trained import Subject

S = mx.sym
IMAGE = (8, 12, 12)


def conv(x, kernel=(3, 3), channels=8, **attrs):
    pad = tuple(extent // 2 for extent in kernel)
    return S.Convolution(x, kernel=kernel, pad=pad, num_filter=channels, **attrs)


def dense(x, outputs=24, **attrs):
    return S.FullyConnected(x, num_hidden=outputs, **attrs)


def relu(x):
    return S.Activation(x, act_type="relu")


def max_pool(x, **attrs):
    return S.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="max", **attrs)


def residual(before, after, kernel=(3, 3)):
    def build(x):
        x = before(conv(x, kernel))
        return conv(after(conv(relu(conv(x, kernel)), kernel) + x), kernel)

    return build


def attention(x):
    qkv = dense(x, 48, flatten=False)
    scores = S.contrib.interleaved_matmul_selfatt_qk(qkv, heads=2)
    mixed = S.contrib.interleaved_matmul_selfatt_valatt(qkv, S.softmax(scores), heads=2)
    return dense(mixed, flatten=False)


def shared_tensor(x):
    x = conv(x)
    return S.Group([x, conv(relu(x)), dense(x)])


def halves(x):
    left, right = S.split(conv(x), num_outputs=2)
    return S.Group([conv(right), left])


def unchanged(x):
    return x


# By name: the network, and the shape of a sample.
NETWORKS = {
    "batch_norm": (lambda x: conv(relu(S.BatchNorm(conv(x), fix_gamma=False))), IMAGE),
    "relu6": (lambda x: conv(S.clip(conv(x * 4), 0, 6)), IMAGE),
    "two_sided_clip": (lambda x: conv(S.clip(conv(x), -1, 1)), IMAGE),
    "leaky": (lambda x: conv(S.LeakyReLU(conv(x))), IMAGE),
    "hard_swish": (lambda x: conv((y := conv(x)) * S.clip(y + 3, 0, 6) / 6), IMAGE),
    "depthwise": (lambda x: conv(relu(conv(conv(x), num_group=8, no_bias=True))), IMAGE),
    "grouped": (lambda x: conv(relu(conv(relu(conv(x)), num_group=2))), IMAGE),
    "signed_sum": (residual(unchanged, unchanged), IMAGE),
    "signed_sum_relu": (residual(unchanged, relu), IMAGE),
    "unsigned_sum": (residual(relu, unchanged), IMAGE),
    "unsigned_sum_relu": (residual(relu, relu), IMAGE),
    "sum_relu6": (residual(relu, lambda x: S.clip(x, 0, 6)), IMAGE),
    "sum_of_layers": (lambda x: conv(relu(conv(x) + conv(x, (1, 1)))), IMAGE),
    "sum_with_own_input": (lambda x: conv(relu(conv(y := relu(conv(x))) + y)), IMAGE),
    "sum_in_1d": (residual(relu, relu, (3,)), (8, 30)),
    "sum_in_3d": (residual(relu, relu, (3, 1, 3)), (8, 4, 5, 6)),
    "concat": (lambda x: conv(S.concat(relu(conv(x)), S.clip(conv(x), 0, 1), conv(x))), IMAGE),
    "concat_of_rows": (lambda x: dense(S.concat(relu(dense(x)), relu(dense(x)))), (40,)),
    "pooling": (lambda x: conv(max_pool(relu(conv(x)), pooling_convention="full")), IMAGE),
    "flatten": (lambda x: dense(S.flatten(max_pool(conv(x), pad=(1, 1)))), IMAGE),
    "perceptron": (lambda x: dense(S.tanh(dense(relu(dense(x))))), (40,)),
    "sum_of_rows": (lambda x: dense(relu(dense(x, 40, no_bias=True) + x)), (40,)),
    "attention": (attention, (3, 16)),
    "shared_tensor": (shared_tensor, IMAGE),
    "halves": (halves, IMAGE),
}


def network(name):
    """Its samples to evaluate on are among those to calibrate on, so that none is cut off."""
    build, shape = NETWORKS[name]
    rng = np.random.default_rng(0)
    samples = rng.uniform(-2, 2, (32, *shape)).astype(np.float32)
    with mx.name.NameManager():
        symbol = build(S.var("data"))
    params = random_params(rng, symbol, {"data": samples})
    return Subject(Checkpoint(symbol, params), samples, samples[:8])


DATA = np.random.default_rng(0).uniform(-2, 2, (16, *IMAGE)).astype(np.float32)


class Swirl(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], mx.nd.array(np.roll(in_data[0].asnumpy(), 1, 1)))


@mx.operator.register("swirl")
class SwirlProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Swirl()


def swirl(x):
    return S.Custom(x, op_type="swirl")


def seeded_network(build, data=DATA):
    with mx.name.NameManager():
        symbol = build(S.var("data"))
    return Checkpoint(symbol, random_params(np.random.default_rng(0), symbol, {"data": data}))


def operators(symbol):
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


def optimized(model, **options):
    args, aux = model.arguments(), model.states()
    symbol = model.symbol.optimize_for("requant", args, aux, **options)
    return Checkpoint(symbol, args | aux)
