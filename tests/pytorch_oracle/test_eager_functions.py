"""The eager functions equal PyTorch's, but for one code where the exact result is at a tie."""

import itertools

import numpy as np
import pytest
import torch

from python_support import channels_last
from requant import QTensor, ops

# PyTorch warns that its quantized tensors are deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

# On tensors this small, threads only wait for each other.
torch.set_num_threads(1)

quantized = torch.ops.quantized
TORCH_TYPES = {"uint8": torch.quint8, "int8": torch.qint8, "int32": torch.qint32}
# Within these, float32 holds int32 codes and their products exactly.
CODE_RANGES = {"uint8": (0, 255), "int8": (-128, 127), "int32": (-2000, 2000)}
SHAPES = [(1,), (7,), (3, 67), (2, 5, 9, 11), (4099,)]
ROUNDS = 12

every_type = pytest.mark.parametrize("dtype", TORCH_TYPES)


def random_encoding(rng, dtype, typical_scale=0.05):
    """Half of the scales are powers of two, which make exact ties common."""
    power = np.log2(typical_scale) + rng.uniform(-2, 2)
    scale = np.float32(2 ** (np.round(power) if rng.random() < 0.5 else power))
    return float(scale), int(rng.integers(*CODE_RANGES[dtype], endpoint=True))


def random_tensor(rng, dtype, shape):
    codes = rng.integers(*CODE_RANGES[dtype], shape, dtype, endpoint=True)
    return QTensor(codes, *random_encoding(rng, dtype))


def random_tensors(rng, dtype):
    return (random_tensor(rng, dtype, shape) for shape in SHAPES * ROUNDS)


def to_torch(a):
    codes = torch.from_numpy(a.codes.copy(order="K"))
    return torch._make_per_tensor_quantized_tensor(codes, a.scale, a.zero_point)


def real(a):
    return (a.codes.astype(np.float64) - a.zero_point) * a.scale


def magnitude(a):
    """PyTorch scales code and zero point apart, so its rounding errors follow their sizes."""
    return (np.abs(a.codes.astype(np.float64)) + abs(a.zero_point)) * a.scale


def assert_same(ours, theirs, exact=None, size=None):
    """With `exact`, the real result, codes may be the two neighbours of a tie.

    To be at a tie is to be within a few float32 roundings of it, for terms that add up to `size`.
    """
    assert (ours.scale, ours.zero_point) == (np.float32(theirs.q_scale()), theirs.q_zero_point())
    expected = theirs.int_repr().numpy()
    if exact is None:
        np.testing.assert_array_equal(ours.codes, expected, strict=True)
        return
    assert (ours.codes.dtype, ours.codes.shape) == (expected.dtype, expected.shape)
    differs = ours.codes != expected
    mine, other = ours.codes[differs].astype(np.int64), expected[differs].astype(np.int64)
    np.testing.assert_array_equal(np.abs(mine - other), 1)
    from_tie = np.abs(exact[differs] / ours.scale + ours.zero_point - (mine + other) / 2)
    slack = 4 * np.finfo(np.float32).eps * (size[differs] / ours.scale + abs(ours.zero_point))
    assert np.all(from_tie <= slack), (from_tie, slack)


def test_the_comparison_accepts_only_ties():
    ours, theirs = (QTensor(np.array([code], np.uint8), 1, 0) for code in (2, 3))
    assert_same(ours, to_torch(theirs), np.array([2.5]), np.array([2.5]))
    with pytest.raises(AssertionError):
        assert_same(ours, to_torch(theirs), np.array([2.499]), np.array([2.499]))


@every_type
def test_quantize_and_dequantize(rng, dtype):
    for shape in SHAPES * ROUNDS:
        scale, zero_point = random_encoding(rng, dtype)
        halves = rng.integers(-600, 600, shape) / 2
        x = np.float32(np.where(rng.random(shape) < 0.5, halves, rng.normal(0, 150, shape)) * scale)
        ours = ops.quantize(x, scale, zero_point, dtype)
        theirs = torch.quantize_per_tensor(torch.tensor(x), scale, zero_point, TORCH_TYPES[dtype])
        assert_same(ours, theirs, np.float64(x), np.abs(x))
        expected = to_torch(ours).dequantize().numpy()
        np.testing.assert_array_equal(ops.dequantize(ours), expected, strict=True)
        linear = ops.dequantize_linear(ours.codes, scale, zero_point)
        np.testing.assert_array_equal(linear, expected, strict=True)


@every_type
@pytest.mark.parametrize("name", ["add", "add_relu"])
def test_add(rng, dtype, name):
    for a in random_tensors(rng, dtype):
        b = random_tensor(rng, dtype, a.codes.shape)
        encoding = random_encoding(rng, dtype, 0.1)
        theirs = getattr(quantized, name)(to_torch(a), to_torch(b), *encoding)
        ours = getattr(ops, name)(a, b, *encoding)
        assert_same(ours, theirs, real(a) + real(b), magnitude(a) + magnitude(b))


@every_type
@pytest.mark.parametrize("name", ["add", "add_relu"])
def test_add_into_an_output(rng, dtype, name):
    for a in random_tensors(rng, dtype):
        b, ours = (random_tensor(rng, dtype, a.codes.shape) for _ in range(2))
        theirs = to_torch(ours)
        getattr(quantized, f"{name}_out")(to_torch(a), to_torch(b), theirs)
        getattr(ops, name)(a, b, out=ours)
        assert_same(ours, theirs, real(a) + real(b), magnitude(a) + magnitude(b))


@every_type
def test_add_broadcasts_and_keeps_channels_last(rng, dtype):
    a = QTensor(channels_last(random_tensor(rng, dtype, (2, 19, 5, 3)).codes), 0.03, 9)
    for shape in [(2, 19, 5, 3), (1, 19, 1, 1), (2, 1, 5, 3), (3,)]:
        b = random_tensor(rng, dtype, shape)
        ours, theirs = ops.add(a, b, 0.1, 5), quantized.add(to_torch(a), to_torch(b), 0.1, 5)
        assert_same(ours, theirs, real(a) + real(b), magnitude(a) + magnitude(b))
        assert ours.codes.strides == theirs.int_repr().numpy().strides


@every_type
def test_mul(rng, dtype):
    for a in random_tensors(rng, dtype):
        b = random_tensor(rng, dtype, a.codes.shape)
        encoding = random_encoding(rng, dtype, a.scale * b.scale * 128)
        theirs = quantized.mul(to_torch(a), to_torch(b), *encoding)
        exact = real(a) * real(b)
        assert_same(ops.mul(a, b, *encoding), theirs, exact, np.abs(exact))


@every_type
@pytest.mark.parametrize("name", ["add_scalar", "add_scalar_relu"])
def test_add_scalar(rng, dtype, name):
    rescaled = []
    for a in random_tensors(rng, dtype):
        scalar = rng.uniform(-400, 400) * a.scale
        ours = getattr(ops, name)(a, scalar)
        theirs = getattr(quantized, name)(to_torch(a), scalar)
        exact = real(a) + np.round(scalar / a.scale) * a.scale
        assert_same(ours, theirs, exact, np.abs(exact))
        rescaled.append(ours.scale != a.scale)
    assert set(rescaled) == ({False} if dtype == "int32" else {False, True})


@every_type
def test_relu(rng, dtype):
    for a in random_tensors(rng, dtype):
        theirs = torch.relu(to_torch(a))
        x = ops.dequantize(a)
        np.testing.assert_array_equal(ops.relu(x), torch.relu(torch.tensor(x)).numpy(), strict=True)
        assert_same(ops.relu(a), theirs)
        assert_same(ops.relu(a, inplace=True), theirs)


@every_type
def test_softmax(rng, dtype):
    scale = 2.0**-16 if dtype == "int32" else 2.0**-8
    zero_point = -128 if dtype == "int8" else 0
    for a in random_tensors(rng, dtype):
        axis = int(rng.integers(-a.codes.ndim, a.codes.ndim))
        theirs = quantized.softmax(to_torch(a), axis, scale, zero_point)
        exact = torch.softmax(torch.from_numpy(real(a)), axis).numpy()
        # An error in an exponent becomes a relative one of the result.
        size = exact * (2 + np.abs(real(a)).max())
        assert_same(ops.softmax(a, axis, scale, zero_point), theirs, exact, size)


@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 0), ("int8", -128)])
@pytest.mark.parametrize("rank", [2, 3, 4])
def test_small_softmax_is_exactly_equal(rng, dtype, zero_point, rank):
    for shape in itertools.product(range(2, 6), repeat=rank):
        a = ops.quantize(rng.uniform(0, 8, shape), 1.3, 0, dtype)
        for axis in range(rank):
            theirs = quantized.softmax(to_torch(a), axis, 1 / 256, zero_point)
            assert_same(ops.softmax(a, axis, 1 / 256, zero_point), theirs)
