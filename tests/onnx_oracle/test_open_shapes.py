"""What requant takes for known of a model with open extents must hold at every size."""

import numpy as np
import onnx
import pytest
from onnx import helper

import requant
from export_support import check_export, export, model_of
from onnx_support import assert_same, floats, load, make_model, node, run, run_onnxruntime
from requant import sym
from test_node_cases import CASES, case_id, refusal, trials

# The rank of a result depends on the data, on open extents, or on a list of open length.
OPEN_RANKS = {"Squeeze", "If", "GatherND", "ScatterND"}


def ints(*values):
    return np.array(values, np.int64)


def declared(value):
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [d.dim_value if d.HasField("dim_value") else d.dim_param for d in tensor.shape.dim]


def opened(proto, axes):
    """With these axes of the first input open, and nothing said of other tensors."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for axis in axes:
        copy.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"axis{axis}"
    for output in copy.graph.output:
        output.type.tensor_type.ClearField("shape")
    del copy.graph.value_info[:]
    return copy


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in CASES
        if not case.has_other_types and refusal(case) is None and "_expanded" not in case.name
    ],
    ids=case_id,
)
def test_inferred_shapes_agree_with_onnx_node_tests(case):
    for constants in (False, True):
        proto, feed, outputs = next(trials(case, constants=constants))
        rank = next(iter(feed.values())).ndim if feed else 0
        for axes in [range(rank), *([axis] for axis in range(rank) if constants and rank > 1)]:
            for info in load(opened(proto, axes)).outputs:
                if info.shape is None:
                    assert not constants or case.operators & OPEN_RANKS or rank == 1
                    continue
                expected = outputs[info.name].shape
                assert len(info.shape) == len(expected)
                assert all(a in (None, b) for a, b in zip(info.shape, expected, strict=True))


def check_sizes(nodes, constants, shape, sizes):
    """The model, and the file written from it, give what ONNX Runtime gives at each size."""
    proto = make_model(nodes, {"x": floats(1)}, constants, shapes={"x": shape})
    model = load(proto)
    written = export(model, checked=False)
    for size in sizes:
        feed = {"x": floats(*size)}
        expected = run_onnxruntime(proto, feed)["y"]
        assert_same(run(model, feed)["y"], expected)
        assert_same(run_onnxruntime(written, feed)["y"], expected)
    return model, written


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("last", ["Conv", "MaxPool", "AveragePool"])
def test_same_padding_behind_a_long_stride(last, auto_pad):
    window = {"strides": [2], "auto_pad": auto_pad, "kernel_shape": [3]}
    nodes = [
        node("Conv", "x w", "a", strides=[512], auto_pad=auto_pad),
        node(last, "a v" if last == "Conv" else "a", **window),
    ]
    constants = {"w": floats(4, 1, 1024) / 30, "v": floats(4, 4, 3)}
    check_sizes(nodes, constants, ["n", 1, "t"], [(1, 1, t) for t in (100, 1000, 1500, 4096)])


AFTER_SQUEEZE = {
    "product": ([node("MatMul", "s m")], {"m": floats(4, 5)}),
    "slice": ([node("Slice", "s b e a")], {"b": ints(0), "e": ints(2), "a": ints(-1)}),
    "softmax": ([node("Softmax", "s", axis=-1)], {}),
    "prelu": ([node("PRelu", "s p")], {"p": floats(4)}),
    "row_of_one": ([node("Mul", "s k")], {"k": floats(1, 1)}),
    "bias": (
        [node("MatMul", "s m", "p"), node("Add", "p b")],
        {"m": floats(4, 5), "b": floats(1, 5)},
    ),
    "norm": ([node("LayerNormalization", "s g")], {"g": floats(4)}),
    "norm_from_start": ([node("LayerNormalization", "s g", axis=0)], {"g": floats(4)}),
    "sum": ([node("ReduceSum", "s a", keepdims=0)], {"a": ints(-1)}),
    "einsum": ([node("Einsum", "s m", equation="...i,ij->...j")], {"m": floats(4, 5)}),
}


@pytest.mark.parametrize("tail", AFTER_SQUEEZE)
def test_a_rank_that_depends_on_the_batch(tail):
    nodes, constants = AFTER_SQUEEZE[tail]
    head = [
        node("Conv", "x w", "c"),
        node("GlobalAveragePool", "c", "o"),
        node("Squeeze", "o", "s"),
    ]
    constants = {"w": floats(4, 1, 33, 33) / 30, **constants}
    check_sizes(head + nodes, constants, ["n", 1, "h", "v"], [(n, 1, 40, 34) for n in (1, 2, 4)])


def test_a_declared_batch_of_one_fixes_no_rank_for_a_run():
    nodes = [node("Squeeze", "x", "s"), node("Slice", "s b e a")]
    constants = {"b": ints(0), "e": ints(2), "a": ints(-1)}
    model = load(make_model(nodes, {"x": floats(1, 4, 1)}, constants))
    x = floats(3, 4, 1)
    assert_same(run(model, {"x": x})["y"], x[:, :2, 0])


def test_a_slice_that_ends_past_all_small_sizes_leaves_its_axis_open():
    nodes = [
        node("Slice", "x b e a", "s"),
        node("MaxPool", "s", kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"),
    ]
    constants = {"b": ints(0), "e": ints(4), "a": ints(2)}
    model, _ = check_sizes(nodes, constants, [1, 2, "t"], [(1, 2, t) for t in (3, 4, 9)])
    assert model.outputs[0].shape == (1, 2, None)


def test_an_open_first_axis_need_not_be_a_batch():
    nodes = [node("Unsqueeze", "x axes", "u"), node("Conv", "u w", strides=[160])]
    constants = {"axes": ints(0, 1), "w": floats(4, 1, 400) / 20}
    model, written = check_sizes(nodes, constants, ["samples"], [(400,), (1000,)])
    assert declared(written.graph.input[0]) == ["samples"]
    assert model.outputs[0].shape == (1, 4, None)


def test_extents_and_their_names_are_followed_through_shape_arithmetic():
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "narrow", to=onnx.TensorProto.INT32),
        node("Slice", "narrow zero two", "first"),
        node("Cast", "first", "wide", to=onnx.TensorProto.INT64),
        node("Gather", "shape two", "width"),
        node("Div", "width four", "heads"),
        node("Concat", "wide heads rest", "target", axis=0),
        node("Reshape", "x target", "split"),
        node("Transpose", "split", perm=[0, 2, 1, 3]),
    ]
    constants = {"zero": ints(0), "two": ints(2), "four": ints(4), "rest": ints(-1)}
    _, written = check_sizes(nodes, constants, ["n", "t", 12], [(1, 1, 12), (2, 5, 12)])
    assert declared(written.graph.output[0]) == ["n", 3, "t", 4]


def squeeze_if_one(axis):
    """As PyTorch exports x.squeeze(axis)."""

    def branch(op_type, inputs):
        output = helper.make_tensor_value_info(op_type, onnx.TensorProto.FLOAT, None)
        return helper.make_graph([node(op_type, inputs, op_type)], op_type, [], [output])

    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape axis", "extent"),
        node("Equal", "extent one", "is_one"),
        node(
            "If",
            "is_one",
            "s",
            then_branch=branch("Squeeze", "x axis"),
            else_branch=branch("Identity", "x"),
        ),
        node("MatMul", "s m"),
    ]
    return nodes, {"axis": ints(axis), "one": ints(1), "m": floats(4, 5)}


def test_a_condition_on_a_fixed_extent_is_decided():
    model, _ = check_sizes(*squeeze_if_one(1), ["n", 1, 4], [(1, 1, 4), (3, 1, 4)])
    assert model.outputs[0].shape == (None, 5)


def test_a_condition_on_an_open_extent_is_not():
    model, _ = check_sizes(*squeeze_if_one(0), ["n", 3, 4], [(1, 3, 4), (2, 3, 4)])
    assert model.outputs[0].shape is None


@pytest.mark.parametrize(("size", "keepdims"), [(None, 0), (None, 1), (2, 1)])
def test_a_split_of_a_fixed_axis_is_a_sequence_of_known_length(size, keepdims):
    nodes = [
        node("SplitToSequence", "x size" if size else "x", "parts", axis=1, keepdims=keepdims),
        node("SequenceErase", "parts", "most"),
        node("ConcatFromSequence", "most", axis=0),
    ]
    constants = {"size": np.int64(size)} if size else {}
    model, _ = check_sizes(nodes, constants, ["n", 5], [(1, 5), (3, 5)])
    with pytest.raises(requant.Error, match="do not add up"):
        run(model, {"x": floats(1, 6)})
    with pytest.raises(requant.Error, match=r"known length.*shapes="):
        load(make_model(nodes, {"x": floats(1)}, constants, shapes={"x": [1, "t"]}))


def test_a_split_into_many_parts():
    nodes = [node("SplitToSequence", "x", "parts"), node("ConcatFromSequence", "parts", axis=1)]
    x = floats(3000, 2)
    assert_same(run(load(make_model(nodes, {"x": x})), {"x": x})["y"], x.reshape(1, -1))


def test_the_length_of_a_split_follows_the_data():
    nodes = [node("SplitToSequence", "x size", "parts", axis=-1), node("SequenceLength", "parts")]
    check_sizes(nodes, {"size": np.int64(2)}, [1, "t"], [(1, 4), (1, 5)])


OF_ANY_RANK = {
    "squeeze": lambda x: sym.squeeze(sym.sum(x, keepdims=True)),
    "sum": lambda x: sym.sum(x, axis=-1),
    "split": lambda x: sym.SliceChannel(x, axis=-1, num_outputs=4, squeeze_axis=True)[1],
    "tile": lambda x: sym.tile(x, reps=(2, 3)),
    "pick": lambda x: sym.pick(x, sym.argmax(x, axis=-1), axis=-1),
}


@pytest.mark.parametrize("operator", OF_ANY_RANK)
def test_mxnet_operators_are_written_for_any_rank(operator):
    def build(x):
        return [OF_ANY_RANK[operator](sym.squeeze(x))]

    model, _ = model_of(build, floats(1, 1, 4), shapes=[(None, None, 4)])
    written = export(model, checked=False)
    for size in [(1, 1, 4), (3, 1, 4), (3, 2, 4)]:
        feed = {"x0": floats(*size)}
        ((name, expected),) = run(model, feed).items()
        assert_same(run_onnxruntime(written, feed)[name], expected)


def test_an_operator_that_needs_an_open_rank_is_refused():
    def build(x):
        return [sym.SwapAxis(sym.squeeze(x), dim1=0, dim2=-1, name="swap")]

    model, _ = model_of(build, floats(2, 3, 4))
    with pytest.raises(requant.Error, match=r"swap.*rank.*without open extents"):
        export(model)
    model, feed = model_of(build, floats(2, 1, 4), shapes=[(2, 1, 4)])
    check_export(model, feed)


def test_an_input_of_another_rank_than_declared_is_refused():
    x = floats(2, 3)
    model = load(make_model([node("Relu", "x")], {"x": x}, shapes={"x": ("n", 3)}))
    with pytest.raises(requant.Error, match=r"'x' is declared as \[\?,3\], with 2 axes"):
        run(model, {"x": x[None]})
