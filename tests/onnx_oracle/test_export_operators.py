"""ONNX Runtime computes from each exported float operator what requant does."""

import itertools

import numpy as np
import pytest

from export_support import check_export, check_operator, model_of
from onnx_support import floats
from requant import sym

ROWS, LINE, IMAGE = floats(3, 10), floats(2, 6, 11), floats(2, 6, 9, 11)
POSITIVE = np.abs(ROWS) + 0.5


def case(operator, *arrays, **options):
    words = [f"{k}={v}".replace(" ", "") for k, v in options.items() if k != "params"]
    return pytest.param(operator, arrays, options, id="-".join([operator, *words]))


def layer(operator, data, weight, outputs, **attrs):
    params = {"weight": floats(*weight), "bias": floats(outputs)}
    attrs["num_hidden" if operator == "FullyConnected" else "num_filter"] = outputs
    return case(operator, data, params=params, no_bias=False, **attrs)


def affine(channels, *more):
    return {name: np.abs(floats(channels, seed=len(name))) for name in ("gamma", "beta", *more)}


def batch_norm(data, axis, **attrs):
    params = affine(data.shape[axis], "moving_mean", "moving_var")
    return case("BatchNorm", data, params=params, axis=axis, **attrs)


FUNCTIONS = [
    *(
        case(name, ROWS)
        for name in [
            "abs",
            "erf",
            "exp",
            "negative",
            "relu",
            "sigmoid",
            "softsign",
            "square",
            "tanh",
        ]
    ),
    *(case(name, POSITIVE) for name in ("log", "rsqrt", "sqrt")),
    *(
        case(f"_{name}_scalar", POSITIVE, scalar=1.25)
        for name in [
            "plus",
            "minus",
            "rminus",
            "mul",
            "div",
            "rdiv",
            "power",
            "rpower",
            "maximum",
            "minimum",
        ]
    ),
    *(
        case(f"broadcast_{name}", POSITIVE, floats(1, 10))
        for name in ["add", "sub", "mul", "div", "maximum", "minimum", "power"]
    ),
    *(case("LeakyReLU", ROWS, act_type=f) for f in ("leaky", "elu", "selu", "gelu", "rrelu")),
    case("LeakyReLU", IMAGE, act_type="prelu", params={"gamma": floats(6)}),
    case("LeakyReLU", ROWS, act_type="prelu", params={"gamma": floats(10)}),
    case("Activation", ROWS, act_type="softrelu"),
    case("clip", ROWS, a_min=-0.5, a_max=0.25),
    case("clip", ROWS, a_max=0.25),
    case("hard_sigmoid", ROWS, alpha=0.7),
    case("_requant_function", ROWS, function="add #0 3;clip #1 0 6;div #2 6;mul #0 #3;swish #4"),
    case("add_n", ROWS, POSITIVE, ROWS),
    case("Cast", ROWS * 5, dtype="int32"),
    case("Dropout", ROWS),
]

LAYERS = [
    layer("Convolution", IMAGE, (4, 3, 2, 3), 4, kernel=(2, 3), pad=(0, 2), num_group=2),
    layer("Convolution", LINE, (4, 6, 4), 4, kernel=4, stride=2, auto_pad="same_lower"),
    layer("Convolution", LINE, (4, 6, 2), 4, kernel=2, dilate=3, auto_pad="same_upper"),
    layer("Convolution", LINE, (4, 6, 3), 4, kernel=3, stride=2, dilate=2),
    layer("Deconvolution", IMAGE, (6, 2, 3, 3), 4, kernel=(3, 3), stride=(2, 2), num_group=2),
    layer("Deconvolution", LINE, (6, 4, 4), 4, kernel=4, stride=3, pad=1, adj=2),
    layer("Deconvolution", floats(2, 11, 11), (11, 4, 5), 4, kernel=5, stride=2, target_shape=22),
    layer("FullyConnected", ROWS, (4, 10), 4),
    layer("FullyConnected", LINE, (4, 66), 4),
    layer("FullyConnected", LINE, (4, 11), 4, flatten=False),
    case("batch_dot", LINE, floats(2, 5, 6), transpose_a=True, transpose_b=True),
    case("_requant_matmul", LINE, floats(11, 3)),
    case("Embedding", ROWS * 4, input_dim=5, output_dim=3, params={"weight": floats(5, 3)}),
]

NORMALIZATIONS = [
    batch_norm(IMAGE, 1),
    batch_norm(ROWS, 1, fix_gamma=False, eps=0.1),
    batch_norm(LINE, -1, fix_gamma=False),
    case("LayerNorm", LINE, params=affine(11)),
    case("LayerNorm", LINE, axis=1, params=affine(6)),
    case("InstanceNorm", IMAGE, params=affine(6)),
    *(case("LRN", data, nsize=3, alpha=0.5) for data in (IMAGE, LINE)),
    *(case("L2Normalization", IMAGE, mode=m) for m in ("instance", "channel", "spatial")),
    case("softmax", LINE, axis=1, temperature=2),
    case("softmax", ROWS, np.int32([0, 4, 10]), use_length=True),
    case("softmax", LINE, np.arange(22, dtype="i4").reshape(2, 11) % 7, use_length=True, axis=1),
    case("log_softmax", LINE),
    case("SoftmaxOutput", LINE),
    case("SoftmaxOutput", LINE, multi_output=True),
    case("SoftmaxOutput", LINE, preserve_shape=True),
    *(case("SoftmaxActivation", LINE, mode=m) for m in ("instance", "channel")),
]

POOLING = [
    *(case("Pooling", IMAGE, global_pool=True, pool_type=t) for t in ("max", "avg", "sum")),
    case("Pooling", IMAGE, kernel=(2, 3), pool_type="lp", p_value=3, atol=1e-3),
    *(
        case("Pooling", IMAGE, kernel=(2, 3), stride=(2, 2), pool_type=kind, **attrs)
        for kind in ("max", "avg")
        for attrs in [
            {"auto_pad": "same_lower"},
            {"pad": (1, 0), "pad_end": (0, 2), "count_include_pad": False},
            {"dilate": (2, 2), "pad": (1, 1), "pooling_convention": "ceil"},
        ]
    ),
    *(case("_contrib_AdaptiveAvgPooling2D", IMAGE, output_size=s) for s in (1, (3, 1), (4, 13))),
    case("UpSampling", IMAGE, scale=3, sample_type="nearest"),
    case("UpSampling", floats(2, 3, 6, 9), floats(2, 1, 4, 2), scale=2, sample_type="nearest"),
    case(
        "UpSampling",
        IMAGE,
        scale=3,
        sample_type="bilinear",
        params={"weight": floats(6, 1, 5, 5)},
    ),
]

MOVES = [
    *(
        case("Reshape", IMAGE, shape=shape)
        for shape in [(0, -1), (-3, -2), (0, -4, -1, 2, -3), (-1, 0, 0, 0), (-2, 1), (12, -1)]
    ),
    *(case("Reshape", IMAGE, shape=s, reverse=True) for s in [(-1, 0), (-2, -3), (-1, 3, 3, 0)]),
    case("Reshape", IMAGE, target_shape=(0, 0, 11), keep_highest=True),
    case("Flatten", IMAGE),
    case("expand_dims", ROWS, axis=-2),
    case("transpose", IMAGE),
    case("transpose", LINE, axes=(0, -1, 1)),
    case("SwapAxis", IMAGE, dim1=1, dim2=-1),
    case("slice", IMAGE, begin=(None, 4, None), end=(None, None, -2), step=(1, -2, 3)),
    case("slice_axis", IMAGE, axis=-2, begin=-4, end="None"),
    case("SliceChannel", IMAGE, num_outputs=3),
    case("SliceChannel", IMAGE, num_outputs=6, squeeze_axis=True),
    case("Concat", LINE, floats(2, 6, 3), dim=-1),
    *(
        case("Pad", IMAGE, mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5)
        for mode in ("constant", "edge", "reflect")
    ),
    *(case(name, LINE, axis=(0, -1)) for name in ("sum", "mean", "max", "min")),
    case("sum", LINE),
    case("mean", LINE, axis=1, exclude=True, keepdims=True),
]


@pytest.mark.parametrize(
    ("operator", "arrays", "options"), FUNCTIONS + LAYERS + NORMALIZATIONS + POOLING + MOVES
)
def test_operator(operator, arrays, options):
    check_operator(operator, *arrays, **options)


@pytest.mark.parametrize("convention", ["valid", "full", "same", "ceil"])
@pytest.mark.parametrize(
    ("kind", "counts_padding"), [("max", None), ("sum", None), ("avg", True), ("avg", False)]
)
def test_one_pooling_file_serves_every_size(kind, counts_padding, convention):
    windows = [(k, s, p) for k, s, p in itertools.product((1, 2, 3), (1, 2, 3), (0, 1)) if p < k]
    attrs = {"pooling_convention": convention, "count_include_pad": counts_padding}

    def build(x):
        return [
            sym.Pooling(x, kernel=k, stride=s, pad=p, pool_type=kind, **attrs)
            for k, s, p in windows
        ]

    model, _ = model_of(build, LINE)
    check_export(model, *({"x0": floats(2, 3, n)} for n in (3, 4, 5, 8)))


@pytest.mark.parametrize("axis", [None, (0, 2), 0])
@pytest.mark.parametrize("shape", [(1, 3, 1), (1, 1, 1)])
def test_squeeze_keeps_one_axis(shape, axis):
    check_export(*model_of(lambda x: sym.squeeze(x, axis=axis), floats(*shape), shapes=[shape]))
