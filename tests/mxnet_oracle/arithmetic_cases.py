"""Tables of arithmetic. A case is an expression in the arrays below, as a Gluon user writes it."""

import numpy as np

rng = np.random.default_rng(0)
SHAPE = (2, 5, 3, 7)
ARRAYS = {
    "x": rng.standard_normal(SHAPE).astype(np.float32),
    "y": rng.standard_normal(SHAPE).astype(np.float32),
    "unit": rng.uniform(0.05, 0.95, SHAPE).astype(np.float32),
    "column": rng.standard_normal((1, 5, 1, 1)).astype(np.float32),
    # With zeros, ties between neighbours, and ties of rounding.
    "halves": (rng.integers(-5, 6, SHAPE) / 2).astype(np.float32),
    "others": (rng.integers(-5, 6, SHAPE) / 2).astype(np.float32),
    "odd": np.array([[1, np.nan, -np.inf, 0], [np.inf, 2, np.nan, -3], [5, 1, 0, 7]], np.float32),
    "i": rng.integers(-9, 10, SHAPE).astype(np.int32),
    "j": rng.choice([-4, -3, -1, 2, 5], SHAPE).astype(np.int32),
    "big": rng.integers(2**54, 2**55, (3, 4)),
    "small": rng.integers(1, 9, (3, 4)),
    "byte": rng.integers(0, 256, SHAPE).astype(np.uint8),
    "flags": rng.random(SHAPE) < 0.5,
    "rows": np.array([0, 3], np.float32),
    "wide": rng.standard_normal((3, 4, 300)).astype(np.float32),
    "matrix": rng.standard_normal((7, 4)).astype(np.float32),
    "vector": rng.standard_normal(7).astype(np.float32),
}

OF_ANY_FLOAT = "sin cos tan sinh cosh arctan arcsinh expm1 cbrt degrees radians reciprocal"
OF_A_FRACTION = "arcsin arccos arctanh log1p log2 log10"
ROUNDINGS = "floor ceil trunc fix rint sign"
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]

IN_BOTH_MODES = [
    *(f"F.{name}(x)" for name in OF_ANY_FLOAT.split()),
    *(f"F.{name}(unit)" for name in OF_A_FRACTION.split()),
    *(f"F.{name}(halves)" for name in ROUNDINGS.split()),
    "F.arccosh(unit + 1)",
    *(f"F.{name}(i)" for name in ("abs", "negative", "square", "sign", "logical_not")),
    "F.logical_not(halves)",
    *(f"halves {sign} {other}" for sign in COMPARISONS for other in ("others", "0.5")),
    *(f"i {sign} {other}" for sign in COMPARISONS for other in ("j", "2")),
    *(f"i {sign} {other}" for sign in "+-*/%" for other in ("j", "3")),
    *(f"7 {sign} j" for sign in "-/%"),
    *(f"big {sign} small" for sign in "+-*"),
    "big + small > big",
    "(big + 1) * 3",
    "byte * byte + 200",
    "small ** small",
    "j ** 3",
    "x ** 2",
    "x ** 3",
    "halves % others",
    "halves % -2",
    "1.5 % halves",
    "F.maximum(i, j)",
    "F.minimum(i, 2)",
    "F.maximum(odd, -odd)",
    "F.hypot(x, y)",
    "F.clip(i, -2, 4)",
    "(x * 9).astype('int32')",
    "(i * 50).astype('uint8')",
    "big.astype('int32')",
    "byte.astype('float32')",
    *(
        f"F.{name}(x, axis={axis}, keepdims={keep})"
        for name in ("sum", "prod", "max", "min", "mean")
        for axis, keep in ((None, False), (1, True), ((2, 3), False), ((0, -2), True), (2, False))
    ),
    *(f"F.{name}(j, axis=(1, 2))" for name in ("sum", "prod", "max", "min", "mean")),
    *(f"F.{name}(wide, axis={axis})" for name in ("sum", "argmax") for axis in range(3)),
    "F.sum(big, axis=0)",
    "F.max(odd, axis=1)",
    # MXNet keeps ties in order only in lines of up to 16 elements.
    *(
        f"F.{name}({data}, axis={axis})"
        for name in ("argmax", "argmin", "sort", "argsort", "cumsum")
        for data, axis in (("halves", 1), ("halves", 3), ("x", None), ("i", 2))
    ),
    "F.argmax(halves, axis=-2)",
    "F.cumsum(big, axis=1)",
    "F.cumsum(i, axis=0, dtype='float32')",
    "F.dot(x, matrix)",
    "F.dot(x, vector)",
    "F.dot(vector, matrix)",
    "F.dot(vector, vector)",
]

OLDER = [
    "F.round(halves)",
    "F.rcbrt(x)",
    "F.relu(i)",
    "F.smooth_l1(x, scalar=1.5)",
    "big / small",
    "i * 2.5",
    *(
        f"F.broadcast_{name}(halves, F.round(column))"
        for name in ("equal", "lesser", "greater_equal", "logical_and", "logical_xor", "mod")
    ),
    "F.broadcast_logical_or(i, i * j)",
    "F.broadcast_sub(column, x)",
    "F.broadcast_hypot(column, x)",
    "F.add_n(i, j, i)",
    "F.where(halves, x, y)",
    "F.where(rows, i, j)",
    "F.argmax(halves, axis=2, keepdims=True)",
    "F.argmax(odd, axis=1)",
    "F.BlockGrad(F.argmax_channel(halves))",
    "F.sum(x, axis=1, exclude=True)",
    "F.norm(x)",
    "F.norm(x, ord=1, axis=(1, 3), keepdims=True)",
    "F.moments(x, axes=(0, 2))",
    "F.moments(x, axes=(1,), keepdims=True)",
    "F.topk(halves)",
    *(f"F.topk(halves, axis=1, k=3, ret_typ='{kind}')" for kind in ("value", "both", "mask")),
    "F.topk(halves, k=0, is_ascend=True, dtype='int32')",
    "F.topk(x, axis=None, k=40)",
    "F.topk(wide, k=5, ret_typ='both')",
    "F.argsort(halves, is_ascend=False)",
    "F.sort(big, axis=1, is_ascend=False)",
    "F.amp_multicast(x, column, num_outputs=2)",
    "F.amp_cast(i, dtype='float32')",
    "F.dot(matrix, matrix, transpose_a=True)",
    "F.dot(x, y, transpose_b=True)",
    "F.linalg.gemm2(x, y, transpose_b=True, alpha=0.5)",
    "F.linalg.gemm2(matrix, matrix, transpose_a=True)",
    "F.linalg.gemm2(x, y, transpose_a=True, axis=1)",
]

NUMPY_MODE = [
    "F.around(halves)",
    "F.around(x, 1)",
    *(f"F.{name}(odd)" for name in ("isnan", "isinf", "isposinf", "isneginf", "isfinite")),
    *(f"X.{name}(x)" for name in ("relu", "sigmoid", "erf", "smooth_l1")),
    *(f"x {sign} column" for sign in ("+", "-", "*", "/", "<")),
    "x * flags",
    "i * x",
    "i + i.astype('int64')",
    "i > -0.5",
    "flags + 1",
    "flags.astype('float32')",
    "halves.astype('bool')",
    "F.arctan2(x, y)",
    "F.arctan2(0.5, y)",
    "F.copysign(x, y)",
    *(f"F.bitwise_{name}(i, {other})" for name in ("and", "or", "xor") for other in ("j", "6")),
    "F.bitwise_not(i)",
    "F.bitwise_not(flags)",
    "F.where(flags, x, column)",
    "F.where(halves, i, j)",
    "F.where(flags, x, -1e9)",
    "F.where(flags, 3, i)",
    "F.where(column > 0, 2, 5)",
    "F.sum(flags, axis=1)",
    "F.sum(x, axis=())",
    "F.sum(i, axis=0, dtype='int64')",
    "F.mean(flags)",
    "F.any(halves > 2, axis=1)",
    "F.all(halves, axis=(1, 2), keepdims=True)",
    "F.var(x, axis=1, keepdims=True)",
    "F.std(x, axis=(2, 3), ddof=1)",
    "F.linalg.norm(x)",
    "F.linalg.norm(x, axis=1, keepdims=True)",
    "F.linalg.norm(x, ord=1, axis=-1)",
    "F.cumsum(flags, axis=1)",
    "X.topk(halves, k=2)",
    "x / x.sum()",
    "F.dot(x, F.swapaxes(y, 2, 3))",
    "F.dot(x.sum(), matrix)",
    "F.tensordot(x, y, axes=((1, 3), (1, 3)))",
    "F.tensordot(x, matrix, axes=1)",
    "F.einsum('bhqd,bhkd->bhqk', x, y)",
    "F.einsum('...d,de', x, matrix)",
    "F.einsum('abcd,abcd,d->ca', x, y, vector)",
    "F.einsum('ii->i', F.dot(F.swapaxes(matrix, 0, 1), matrix))",
    "F.einsum('ij,ij->j', small, small)",
]
