"""What ONNX's node tests leave out: old opsets, computed shapes, empty tensors, and int8 chains."""

import numpy as np
import pytest

import requant
from export_support import check_export
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime

X = floats(2, 4, 5, 6)
LAST = np.iinfo(np.int64).max


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    "old",
    [
        node("Slice", "x", starts=[1, -4], ends=[LAST, -1], axes=[1, 3]),
        node("Slice", "x", starts=[1], ends=[0]),
        node("Split", "x", "y z", split=[2, 3], axis=2),
        node("Split", "x", "y z", axis=1),
        node("Unsqueeze", "x", axes=[5, 0]),
        node("Pad", "x", pads=[0, 0, 1, -2, 0, 1, -1, 3], value=1.5),
        node("Pad", "x", pads=[0, 0, 1, 0, 0, 0, 0, 1], value=-np.inf),
        node("Pad", "x", pads=[0, 0, 2, -1, 0, 0, -1, 3], mode="reflect"),
    ],
    ids=lambda old: old.op_type,
)
def test_lists_as_attributes(old):
    check(old, {"x": X}, opset=7)


MOVES = [
    ("Reshape", [ints(0, -1, 3)], {}),
    ("Unsqueeze", [ints(-1, 1)], {}),
    ("Unsqueeze", [ints(-3, -1)], {}),
    ("Slice", [ints(-99), ints(-LAST), ints(-1), ints(-2)], {}),
    ("Slice", [ints(4, 1), ints(0, 9), ints(-1, 2), ints(-3, 2)], {}),
    ("Slice", [ints(1).astype(np.int32), ints(3).astype(np.int32), ints(-2).astype(np.int32)], {}),
    ("Expand", [ints(3, 1, 1, 1, 1)], {}),
    ("Tile", [ints(1, 2, 0, 3)], {}),
    ("Gather", [np.array(-2)], {"axis": 2}),
    ("Gather", [ints()], {"axis": 1}),
    ("Pad", [ints(0, 0, 7, 1, 0, 0, 11, 0)], {"mode": "wrap"}),
    ("Pad", [ints(0, 0, 1, -2, 0, 1, -1, 3)], {"mode": "edge"}),
]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("data", [X, X[:0], X > 0, (X * 9).astype(np.int64)], ids="feBi")
@pytest.mark.parametrize(("op_type", "arrays", "attributes"), MOVES)
def test_moves_of_every_kind_of_data(op_type, arrays, attributes, data, constant):
    if data.size == 0 and op_type == "Reshape":
        arrays = [ints(0, 40, 3)]
    if data.size == 0 and op_type == "Pad":
        attributes = {}  # ONNX Runtime wraps no empty tensor.
    lists = {f"list{index}": array for index, array in enumerate(arrays)}
    move = node(op_type, " ".join(["x", *lists]), **attributes)
    feed, constants = ({"x": data}, lists) if constant else ({"x": data, **lists}, {})
    check(move, feed, constants, opset=19)


def test_one_session_follows_shapes_and_data():
    nodes = [
        node("Shape", "x", "rows", end=1),
        node("Squeeze", "rows", "count"),
        node("Range", "zero count one", "numbers"),
        node("Concat", "rows rest", "shape", axis=0),
        node("Reshape", "x shape", "flat"),
        node("Compress", "flat keep", "kept", axis=0),
        node("NonZero", "kept", "places"),
    ]
    constants = {"zero": np.array(0), "one": np.array(1), "rest": ints(-1)}
    feeds = [
        {"x": np.maximum(floats(len(keep), 2, 3), 0), "keep": np.array(keep, bool)}
        for keep in ([1, 0, 1], [0, 1, 1], [0, 0, 0], [1], [1, 0, 1])
    ]
    shapes = {"x": ["n", 2, 3], "keep": ["n"]}
    proto = make_model(nodes, feeds[0], constants, outputs=["numbers", "places"], shapes=shapes)
    model = load(proto)
    session = requant.Session(model, threads=1)
    for feed in feeds:
        for name, expected in run_onnxruntime(proto, feed).items():
            assert_same(session.run(feed)[name], expected)
    check_export(model, *feeds)


def test_rows_of_a_constant_matrix_are_an_embedding():
    gather, table = node("Gather", "table ids"), {"table": floats(5, 3)}
    assert check(gather, {"ids": ints(4, -5, -1, 0)}, table)["Embedding"] == 1
    with pytest.raises(requant.Error, match="index 5 lies outside"):
        run(load(make_model(gather, {"ids": ints(5)}, table)), {"ids": ints(5)})


@pytest.mark.parametrize(
    "nodes",
    [
        [node("SplitToSequence", "x", "s", axis=1, keepdims=0), node("SequenceAt", "s last")],
        [node("SplitToSequence", "x", "s", axis=-1), node("SequenceAt", "s one")],
        [node("SplitToSequence", "x three", "s", axis=2), node("SequenceAt", "s one")],
        [
            node("SplitToSequence", "x sizes", "s", axis=2),
            node("SequenceInsert", "s x last", "t"),
            node("SequenceErase", "t zero", "u"),
            node("ConcatFromSequence", "u", axis=2),
        ],
        [
            node("SequenceConstruct", "x x", "s"),
            node("ConcatFromSequence", "s", axis=-1, new_axis=1),
        ],
        [
            node("SequenceEmpty", "", "s"),
            node("SequenceInsert", "s x", "t"),
            node("SequenceLength", "t"),
        ],
    ],
    ids=range(6),
)
def test_sequences(nodes):
    numbers = {"zero": 0, "one": 1, "three": 3, "last": -1, "sizes": [1, 2, 2]}
    check(nodes, {"x": X}, numbers)


def test_a_sequence_of_unknown_length_cannot_be_joined():
    nodes = [node("SplitToSequence", "x", "s"), node("ConcatFromSequence", "s", axis=1)]
    with pytest.raises(requant.Error, match="known length"):
        load(make_model(nodes, {"x": X}, shapes={"x": ["n", *X.shape[1:]]}))


@pytest.mark.parametrize(
    "moves",
    [
        [node("Pad", "a pads zero", "b")],
        [node("Shape", "a", "s"), node("Reshape", "a s", "b")],
        [node("Shape", "a", "s"), node("Expand", "a s", "b")],
        [node("Shape", "a", "s"), node("Slice", "a starts s", "b")],
        [node("Gather", "a starts", "b", axis=3)],
        [
            node("SpaceToDepth", "a", "c", blocksize=2),
            node("DepthToSpace", "c", "b", blocksize=2, mode="CRD"),
        ],
    ],
    ids=lambda moves: moves[-1].op_type,
)
def test_moves_between_layers_stay_in_int8(moves):
    feed = {"x": floats(2, 4, 6, 6)}
    constants = {
        "w": floats(4, 4, 1, 1),
        "pads": ints(0, 0, 0, 0, 0, 0, 1, 1),
        "zero": np.float32(0),
        "starts": ints(0, 0, 1, 2),
    }
    proto = make_model([node("Conv", "x w", "a"), *moves, node("Conv", "b w")], feed, constants)
    int8 = requant.quantize(load(proto), calib=[feed], method="naive")
    assert int8.summary().operators["_contrib_quantize_v2"] == 1
    expected = run_onnxruntime(proto, feed)["y"]
    assert_same(run(int8, feed)["y"], expected, rtol=0, atol=0.03 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("bad", "feed", "words"),
    [
        (node("Split", "x n", "y z", axis=1), {"n": ints(1, 2)}, "do not add up"),
        (node("Reshape", "x n"), {"n": ints(7, -1)}, "cannot be reshaped"),
        (node("Expand", "x n"), {"n": ints(-2, 1, 1, 1, 1)}, "negative extent"),
        (node("Tile", "x n"), {"n": ints(1, 1, LAST, 1)}, "more elements"),
        (node("Slice", "x n n n n"), {"n": ints(0)}, "step is 0"),
        (node("Pad", "x n"), {"n": ints(1, 1)}, "two values for each"),
        (node("GatherND", "x n"), {"n": ints(0, 4)}, "index 4 lies outside"),
        (node("GatherElements", "x n"), {"n": np.zeros((1, 5, 1, 1), np.int64)}, "do not fit"),
        (node("ScatterND", "x n x"), {"n": ints(0)}, "updates is"),
        (node("Range", "n n n"), {"n": np.array(0)}, "steps of 0"),
    ],
    ids=range(10),
)
def test_bad_arguments_are_refused(bad, feed, words):
    feed = {"x": X, **feed}
    with pytest.raises(requant.Error, match=words):
        run(load(make_model(bad, feed)), feed)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int8])
def test_unique(dtype, axis, is_sorted):
    x = np.random.default_rng(0).integers(-1, 2, (4, 2, 5))[[0, 1, 0, 3, 2, 1]][
        ..., [0, 1, 2, 1, 4]
    ]
    unique = node("Unique", "x", "y places inverse counts", sorted=is_sorted, **axis)
    check(unique, {"x": x.astype(dtype)})


@pytest.mark.parametrize(
    "x",
    [
        np.float32([np.nan, 0, -np.inf, -0.0, np.nan, -2]),
        np.uint64([2**64 - 1, 3, 2**63, 2**64 - 2, 3]),
        np.float32([]),
    ],
)
def test_unique_orders_as_numpy_does(x):
    model = load(make_model(node("Unique", "x", "y places inverse counts"), {"x": x}))
    for actual, expected in zip(
        run(model, {"x": x}).values(), np.unique(x, True, True, True), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
