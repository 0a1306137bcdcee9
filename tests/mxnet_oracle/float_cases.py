"""The table of float operators: for each, its defaults first, then its traps."""

from collections.abc import Callable
from dataclasses import dataclass

import mxnet as mx

# Odd and unequal extents, so that swapped axes and the ends of vectors show.
ROWS = (3, 10)
LINE = (2, 6, 11)
IMAGE = (2, 6, 9, 11)
VOLUME = (2, 4, 5, 6, 7)
WIDE = (1, 35, 6, 5)


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable  # from one symbol an input to the symbol under test
    shapes: tuple
    values: str = "normal"  # or "positive", "large" or "indices"


def find_operator(name, front=mx.sym):
    if name.startswith("_contrib_"):
        return getattr(front.contrib, name.removeprefix("_contrib_"))
    return getattr(front._internal if name.startswith("_") else front, name)


def op(operator, *shapes, values="normal", **attrs):
    """One node with inputs of these shapes. MXNet adds the variables for its weights."""
    words = [operator, *("x".join(map(str, shape)) for shape in shapes)]
    words += [f"{key}={value}".replace(" ", "") for key, value in attrs.items()]
    words += [values] * (values != "normal")

    def build(*inputs):
        return find_operator(operator)(*inputs, name="node", **attrs)

    return Case("-".join(words), build, shapes, values)


def with_constant(operator, shape, constant_shape):
    def build(data):
        return find_operator(operator)(data, mx.sym.var("constant", shape=constant_shape))

    return Case(f"{operator}-constant-{'x'.join(map(str, constant_shape))}", build, (shape,))


CONVOLUTIONS = [
    op("Convolution", IMAGE, kernel=(3, 3), num_filter=5),
    op("Convolution", IMAGE, kernel=(1, 1), stride=(2, 2), num_filter=17, no_bias=True),
    op("Convolution", IMAGE, kernel=(1, 1), pad=(1, 1), num_filter=4),
    op("Convolution", IMAGE, kernel=(2, 5), stride=(2, 3), pad=(0, 2), num_filter=4),
    op("Convolution", IMAGE, kernel=(3, 3), dilate=(2, 3), pad=(2, 1), num_filter=4),
    op("Convolution", IMAGE, kernel=(3, 3), pad=(1, 1), num_filter=9, num_group=3),
    op("Convolution", IMAGE, kernel=(3, 3), pad=(1, 1), num_filter=12, num_group=6),
    op("Convolution", WIDE, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=35, num_group=35),
    op("Convolution", IMAGE, kernel=(9, 11), num_filter=3, workspace=64, cudnn_tune="off"),
    op("Convolution", LINE, kernel=(3,), num_filter=5),
    op("Convolution", LINE, kernel=3, stride=2, dilate=2, pad=1, num_filter=4, num_group=2),
    op("Convolution", VOLUME, kernel=(2, 3, 3), num_filter=5),
    op("Convolution", VOLUME, kernel=(3, 1, 2), stride=(1, 2, 2), pad=(1, 0, 1), num_filter=6),
    op("Convolution", VOLUME, kernel=(2, 2, 2), dilate=(2, 1, 3), num_filter=6, num_group=2),
    op("Deconvolution", IMAGE, kernel=(3, 3), num_filter=5),
    op("Deconvolution", IMAGE, kernel=(4, 4), stride=(2, 2), pad=(1, 1), num_filter=4, no_bias=0),
    op("Deconvolution", IMAGE, kernel=(3, 2), stride=(2, 3), pad=(1, 0), adj=(1, 2), num_filter=4),
    op("Deconvolution", IMAGE, kernel=(3, 3), stride=(2, 2), num_filter=9, num_group=3),
    op("Deconvolution", IMAGE, kernel=(3, 3), dilate=(2, 2), num_filter=4),
    op("Deconvolution", IMAGE, kernel=(3, 3), stride=(2, 2), target_shape=(18, 21), num_filter=4),
    op("Deconvolution", LINE, kernel=(3,), stride=(2,), num_filter=4),
    op("FullyConnected", ROWS, num_hidden=7),
    op("FullyConnected", ROWS, num_hidden=1, no_bias=True),
    op("FullyConnected", IMAGE, num_hidden=7),
    op("FullyConnected", IMAGE, num_hidden=7, flatten=False),
    op("FullyConnected", LINE, num_hidden=7, flatten=False),
]

WINDOW = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}
# The last window hangs over the padded input, in both directions.
OVERHANG = {"kernel": (3, 4), "stride": (3, 2), "pad": (1, 1), "pooling_convention": "full"}

POOLINGS = [
    op("Pooling", IMAGE, kernel=(2, 2)),
    *(op("Pooling", IMAGE, pool_type=kind, **WINDOW) for kind in ("max", "avg", "sum")),
    *(op("Pooling", IMAGE, pool_type=kind, **OVERHANG) for kind in ("max", "avg", "sum")),
    op("Pooling", IMAGE, pool_type="avg", count_include_pad=False, **WINDOW),
    op("Pooling", IMAGE, pool_type="avg", count_include_pad=False, **OVERHANG),
    op("Pooling", IMAGE, kernel=(2, 2), stride=(2, 2), pooling_convention="full"),
    op("Pooling", IMAGE, pool_type="avg", kernel=(2, 2), stride=(2, 2), pooling_convention="full"),
    op("Pooling", IMAGE, pool_type="lp", p_value=2, kernel=(2, 3)),
    op("Pooling", WIDE, pool_type="avg", global_pool=True),
    op("Pooling", WIDE, pool_type="max", global_pool=True, **WINDOW),
    # MXNet reads three pads for this convention, though it has only one axis.
    op("Pooling", LINE, kernel=(3,), stride=(2,), pad=(0, 0, 0), pooling_convention="same"),
    op("Pooling", LINE, pool_type="avg", kernel=(3,), stride=(2,), pad=(1,)),
    op("Pooling", VOLUME, kernel=(2, 3, 2), stride=(2, 1, 2), pad=(0, 1, 1)),
    op("Pooling", VOLUME, pool_type="avg", global_pool=True),
    op("_contrib_AdaptiveAvgPooling2D", IMAGE),
    op("_contrib_AdaptiveAvgPooling2D", IMAGE, output_size=4),
    op("_contrib_AdaptiveAvgPooling2D", IMAGE, output_size=(2, 13)),
    op("UpSampling", IMAGE, scale=3, sample_type="nearest"),
    op("UpSampling", (2, 3, 4, 6), (2, 5, 2, 3), scale=2, sample_type="nearest"),
    op("UpSampling", WIDE, WIDE, scale=2, sample_type="nearest", multi_input_mode="sum"),
    op("UpSampling", IMAGE, scale=2, sample_type="bilinear", num_filter=6, num_args=2),
    op("UpSampling", IMAGE, scale=3, sample_type="bilinear", num_filter=6, num_args=2),
]

NORMALIZATIONS = [
    op("BatchNorm", IMAGE),
    op("BatchNorm", WIDE, fix_gamma=False, eps=1e-5),
    op("BatchNorm", IMAGE, fix_gamma=False, eps=0.5, use_global_stats=True),
    op("BatchNorm", IMAGE, fix_gamma=False, axis=3),
    op("BatchNorm", LINE, fix_gamma=False, axis=-1),
    op("BatchNorm", ROWS, fix_gamma=False),
    op("LRN", IMAGE, nsize=5, values="large"),
    op("LRN", WIDE, nsize=3, alpha=0.5, beta=0.6, knorm=1),
    op("L2Normalization", IMAGE),
    op("L2Normalization", IMAGE, mode="channel", eps=0.5),
    op("L2Normalization", IMAGE, mode="spatial"),
    op("L2Normalization", ROWS),
    op("softmax", ROWS),
    op("softmax", ROWS, values="large"),
    op("softmax", IMAGE),
    op("softmax", IMAGE, axis=1, temperature=2.5),
    op("log_softmax", ROWS, values="large"),
    op("log_softmax", IMAGE, axis=1),
    op("SoftmaxOutput", ROWS),
    op("SoftmaxOutput", IMAGE),
    op("SoftmaxOutput", IMAGE, multi_output=True),
    op("SoftmaxOutput", IMAGE, preserve_shape=True),
    op("SoftmaxActivation", ROWS),
    op("SoftmaxActivation", IMAGE, mode="channel"),
]

ACTIVATION_TYPES = ("relu", "sigmoid", "tanh", "softrelu", "softsign")

ACTIVATIONS = [
    *(op("Activation", IMAGE, act_type=kind) for kind in ACTIVATION_TYPES),
    *(op("Activation", ROWS, act_type=kind, values="large") for kind in ACTIVATION_TYPES),
    *(op(name, IMAGE) for name in ("relu", "sigmoid", "tanh")),
    op("LogisticRegressionOutput", ROWS),
    op("LeakyReLU", IMAGE),
    op("LeakyReLU", IMAGE, slope=1.5),
    *(op("LeakyReLU", IMAGE, act_type=kind) for kind in ("elu", "prelu", "selu", "gelu")),
    op("LeakyReLU", ROWS, act_type="prelu"),
    # Its second output, the slopes that it drew, is for training.
    Case("LeakyReLU-rrelu", lambda data: mx.sym.LeakyReLU(data, act_type="rrelu")[0], (IMAGE,)),
    op("clip", IMAGE, a_min=-0.5, a_max=0.75),
    op("clip", IMAGE, a_min=0, a_max=6, values="large"),
    op("Dropout", IMAGE, p=0.3),
]

RESHAPE_CODES = [
    (0, -1),
    (-1, 0, 11),
    (0, -2),
    (0, -3, 0),
    (-3, -3),
    (0, -4, 2, -1, -2),
    (4, 3, -1),
]
BORDER = (0, 0, 0, 0, 1, 2, 3, 0)

MOVES = [
    *(op("Reshape", IMAGE, shape=codes) for codes in RESHAPE_CODES),
    op("Reshape", IMAGE, shape=(-1, 0), reverse=True),
    op("Reshape", IMAGE, target_shape=(2, 0)),
    op("Reshape", IMAGE, target_shape=(7, 54, 0), keep_highest=True),
    op("Flatten", IMAGE),
    op("Flatten", (2, 6, 1, 1)),
    op("transpose", IMAGE),
    op("transpose", IMAGE, axes=(0, 2, 3, 1)),
    op("transpose", VOLUME, axes=(0, 2, 1, 4, 3)),
    op("SwapAxis", IMAGE, dim1=1, dim2=3),
    op("SwapAxis", LINE, dim2=1),
    op("Concat", IMAGE, (2, 3, 9, 11), (2, 1, 9, 11)),
    *(op("Concat", IMAGE, IMAGE, dim=dim) for dim in (0, 2, -1)),
    op("Concat", ROWS),
    op("slice", IMAGE, begin=(0, 1), end=(1, 4)),
    op("slice", IMAGE, begin=(None, -4, 2, None), end=(None, None, -1, 5)),
    op("slice", IMAGE, begin=(None, None, 7, 1), end=(None, None, 1, 10), step=(1, -1, -2, 3)),
    op("slice_axis", IMAGE, axis=1, begin=2, end=None),
    op("slice_axis", IMAGE, axis=-1, begin=-5, end=-1),
    op("SliceChannel", IMAGE, num_outputs=3),
    op("SliceChannel", IMAGE, num_outputs=3, axis=2),
    op("SliceChannel", IMAGE, num_outputs=6, squeeze_axis=True),
    op("Pad", IMAGE, mode="constant", pad_width=BORDER),
    op("Pad", IMAGE, mode="constant", pad_width=BORDER, constant_value=-1.5),
    op("Pad", IMAGE, mode="edge", pad_width=BORDER),
    op("Pad", IMAGE, mode="reflect", pad_width=BORDER),
    op("Pad", VOLUME, mode="reflect", pad_width=(*BORDER, 2, 1)),
    op("Embedding", ROWS, input_dim=20, output_dim=7, values="indices"),
]

SCALAR_OPERATORS = ("plus", "minus", "rminus", "mul", "div", "maximum", "minimum")

ARITHMETIC = [
    *(op(f"elemwise_{name}", IMAGE, IMAGE) for name in ("add", "sub", "mul")),
    op("elemwise_div", IMAGE, IMAGE, values="positive"),
    op("_maximum", IMAGE, IMAGE),
    op("_minimum", IMAGE, IMAGE),
    op("add_n", IMAGE, IMAGE, IMAGE),
    *(op(f"broadcast_{name}", IMAGE, (2, 6, 1, 1)) for name in ("add", "sub", "mul", "maximum")),
    op("broadcast_div", IMAGE, (1, 1, 9, 11), values="positive"),
    op("broadcast_sub", (2, 1, 9, 1), (1, 6, 1, 11)),
    op("broadcast_mul", IMAGE, (11,)),
    op("broadcast_add", (6, 1, 1), IMAGE),
    with_constant("broadcast_mul", IMAGE, (1, 6, 1, 1)),
    with_constant("broadcast_add", IMAGE, (9, 11)),
    with_constant("elemwise_add", IMAGE, IMAGE),
    *(op(f"_{name}_scalar", IMAGE, scalar=0.7) for name in SCALAR_OPERATORS),
    op("_rdiv_scalar", IMAGE, scalar=0.7, values="positive"),
    op("_power_scalar", IMAGE, scalar=1.5, values="positive"),
    op("batch_dot", (3, 4, 5), (3, 5, 6)),
    op("batch_dot", (3, 5, 4), (3, 5, 6), transpose_a=True),
    op("batch_dot", (3, 4, 5), (3, 6, 5), transpose_b=True),
    op("batch_dot", (2, 3, 4, 5), (2, 3, 5, 6)),
    op("mean", IMAGE, values="positive"),
    op("mean", IMAGE, axis=(2, 3)),
    op("mean", IMAGE, axis=1, keepdims=True),
    op("mean", IMAGE, axis=-1),
    op("mean", IMAGE, axis=(0, 1), exclude=True, keepdims=True),
]

CASES = CONVOLUTIONS + POOLINGS + NORMALIZATIONS + ACTIVATIONS + MOVES + ARITHMETIC
