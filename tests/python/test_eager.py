"""QTensor and requant.ops: arguments, memory and errors. PyTorch checks the arithmetic."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import requant
from python_support import channels_last, is_channels_last, read_only
from requant import QTensor, ops

CODES = np.arange(120, dtype=np.uint8).reshape(2, 3, 4, 5)


def small(*codes, scale=0.5, zero_point=10):
    return QTensor(np.array(codes, np.uint8), scale, zero_point)


def parts(a):
    return a.codes.tolist(), a.scale, a.zero_point


def test_a_qtensor_shows_and_pickles_its_parts():
    a = QTensor(np.array([1, 2], np.int8), np.float32(0.25), np.int64(-3))
    assert parts(a) == parts(pickle.loads(pickle.dumps(a))) == ([1, 2], 0.25, -3)
    assert repr(a) == "QTensor(array([1, 2], dtype=int8), scale=0.25, zero_point=-3)"


@pytest.mark.parametrize("form", [np.copy, channels_last, read_only])
def test_codes_are_not_copied(form):
    codes = form(CODES)
    shared = QTensor(codes, 1, 0).codes
    assert (shared.ctypes.data, shared.strides) == (codes.ctypes.data, codes.strides)
    assert shared.flags.writeable == codes.flags.writeable


@pytest.mark.parametrize("codes", [CODES.T, CODES[..., ::2], CODES[::-1], CODES.astype(">i4")])
def test_other_layouts_are_copied(codes):
    a = QTensor(codes, 1, 0)
    assert not np.shares_memory(a.codes, codes)
    np.testing.assert_array_equal(ops.dequantize(a), codes)


def test_memory_lives_as_long_as_any_user():
    codes = CODES.copy()
    alive = weakref.ref(codes)
    shared = QTensor(codes, 1, 0).codes
    del codes
    gc.collect()
    assert alive() is not None
    del shared
    assert alive() is None


def test_results_are_not_copied():
    result = ops.relu(small(1, 20))
    result.codes[0] = 12
    values = ops.dequantize(result)
    assert values.tolist() == [1, 5]
    assert not values.flags.owndata


@pytest.mark.parametrize(
    "function",
    [
        lambda a: ops.add(a, a, 1, 0).codes,
        lambda a: ops.add_relu(a, a, 1, 0).codes,
        lambda a: ops.mul(a, a, 9, 0).codes,
        lambda a: ops.add_scalar(a, 99).codes,
        lambda a: ops.relu(a).codes,
        lambda a: ops.relu(ops.dequantize(a)),
        lambda a: ops.softmax(a, 1, 1 / 256, 0).codes,
        lambda a: ops.quantize(ops.dequantize(a), 1, 0, "int8").codes,
        lambda a: ops.dequantize_linear(a.codes, 2),
    ],
)
def test_channels_last_stays_so(function):
    result = function(QTensor(channels_last(CODES), 0.5, 50))
    assert is_channels_last(result)
    np.testing.assert_array_equal(result, function(QTensor(CODES, 0.5, 50)))


def test_broadcasting_and_an_empty_batch():
    column = QTensor(np.array([[10], [20]], np.uint8), 1, 0)
    assert ops.add(column, small(12, 14), 1, 0).codes.tolist() == [[11, 12], [21, 22]]
    empty = QTensor(CODES[:0], 1, 0)
    assert ops.add(empty, empty, 1, 0).codes.shape == (0, 3, 4, 5)


@pytest.mark.parametrize(
    ("function", "expected"), [(ops.add, [0, 11]), (ops.add_relu, [5, 11]), (ops.mul, [11, 14])]
)
def test_out_is_written_and_returned(function, expected):
    memory = np.zeros(2, np.uint8)
    out = QTensor(memory, 1, 5)
    assert function(small(5, 16), small(5, 16), out=out) is out
    assert memory.tolist() == expected


def test_out_may_be_an_input():
    a = small(10, 14)
    ops.add(a, small(12, 12), out=a)
    assert parts(a) == ([12, 16], 0.5, 10)


@pytest.mark.parametrize("scalar", [2, 2.0, np.float32(2), np.array([2.0]), np.array([[2]])])
def test_a_scalar_in_any_form_and_place(scalar):
    a = small(0, 20)
    assert parts(ops.add_scalar(a, scalar)) == parts(ops.add_scalar(scalar, a)) == ([0, 20], 0.5, 6)
    out = small(0, 0, scale=9, zero_point=0)
    assert ops.add_scalar_relu(scalar, a, out=out) is out
    assert parts(out) == ([6, 20], 0.5, 6)


def test_relu_in_place():
    a, x = small(3, 20), np.array([-1, 2], np.float32)
    assert (parts(ops.relu(a)), ops.relu(x).tolist()) == (([10, 20], 0.5, 10), [0, 2])
    assert (a.codes[0], x[0]) == (3, -1)
    out = np.ones(2, np.float32)
    assert ops.relu(x, out=out) is out
    assert ops.relu(a, inplace=True) is a
    assert ops.relu(x, inplace=True) is x
    assert (a.codes.tolist(), x.tolist(), out.tolist()) == ([10, 20], [0, 2], [0, 2])


@pytest.mark.parametrize("form", [read_only, lambda x: x[::2], lambda x: x[::-1]])
def test_an_out_that_cannot_be_written_in_place(form):
    a = QTensor(form(np.zeros(4, np.int8)), 1, 5)
    x = form(np.full(4, -1, np.float32))
    for write in (
        lambda: ops.add(a, a, out=a),
        lambda: ops.add_scalar(a, 1, out=a),
        lambda: ops.relu(a, inplace=True),
        lambda: ops.relu(x, inplace=True),
        lambda: ops.relu(x.copy(), out=x),
    ):
        with pytest.raises(requant.Error, match="cannot be written in place"):
            write()


def test_quantize_takes_any_floats_and_names_of_types():
    for dtype in ("int8", np.int8, np.dtype("int8")):
        a = ops.quantize([0.25, 0.75, -1e9], 0.5, 1, dtype)
        np.testing.assert_array_equal(a.codes, np.array([1, 3, -128], np.int8), strict=True)


def test_dequantize_linear_does_not_overflow():
    values = ops.dequantize_linear(np.array([2**31 - 1], np.int32), 1, -(2**31))
    np.testing.assert_array_equal(values, np.array([2**32], np.float32), strict=True)
    assert ops.dequantize_linear(np.array([-3, 5], np.int8), 0.5).tolist() == [-1.5, 2.5]


A = small(1, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QTensor(CODES, np.ones(3), 0), "per-channel"),
        (lambda: QTensor(CODES, 1, [0, 0, 0]), "per-channel"),
        (lambda: ops.add(A, A, [1, 2], 0), "per-channel"),
        (lambda: QTensor(CODES, 0, 0), "scale"),
        (lambda: QTensor(CODES, 1e60, 0), "scale"),
        (lambda: QTensor(CODES, 1, 256), "zero point"),
        (lambda: QTensor(CODES, 1, 2**32), "zero point"),
        (lambda: QTensor(CODES, 1, 0.5), "zero point"),
        (lambda: QTensor(np.zeros(2), 1, 0), "float64"),
        (lambda: ops.add(A, QTensor(np.zeros(2, np.int8), 1, 0), 1, 0), "one type"),
        (lambda: ops.add(A, small(1, 2, 3), 1, 0), r"\[2\].*\[3\]"),
        (lambda: ops.add(A, A, out=small(1)), "the output is"),
        (lambda: ops.add_scalar(A, np.ones(2)), "one element"),
        (lambda: ops.add_scalar(A, np.nan), "finite"),
        (lambda: ops.softmax(A, 1, 1, 0), "no axis 1"),
        (lambda: ops.relu(CODES), "float32"),
        (lambda: ops.quantize(CODES, 1, 0, "uint8"), "float32"),
        (lambda: ops.quantize([1.0], 1, 0, "int16"), "int16"),
        (lambda: ops.quantize([1.0], 1, 0, complex), "not a type of real numbers"),
        (lambda: ops.dequantize_linear(np.zeros(2, np.int16), 1), "int16"),
        (lambda: ops.dequantize_linear(CODES, 1, 0, "float64"), "float64"),
        (lambda: ops.set_threads(-1), "threads"),
    ],
)
def test_a_bad_value(call, message):
    with pytest.raises(requant.Error, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.add(A, CODES, 1, 0), "'b' must be a QTensor"),
        (lambda: ops.add(A, A), "either"),
        (lambda: ops.add(A, A, 1), "either"),
        (lambda: ops.add(A, A, 1, 0, out=A), "either"),
        (lambda: ops.add(A, A, out=CODES), "'out' must be a QTensor"),
        (lambda: ops.add_scalar(A, A), "one QTensor and one number"),
        (lambda: ops.add_scalar(1, 2), "one QTensor and one number"),
        (lambda: ops.relu(A, inplace=True, out=A), "not both"),
        (lambda: ops.dequantize_linear(A, 1), "QTensor"),
        (lambda: QTensor(CODES, "1", 0), "'scale' must be"),
    ],
)
def test_a_wrong_call(call, message):
    with pytest.raises(TypeError, match=message):
        call()
