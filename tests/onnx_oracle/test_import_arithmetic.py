"""What the node tests leave open: old opsets, ranks, and the forms that int8 depends on."""

import numpy as np
import pytest

import requant
from onnx_support import check, floats, load, make_model, node, run, run_onnxruntime

IMAGE = floats(2, 4, 5, 6)


def scalars(**values):
    return {name: np.float32(value) for name, value in values.items()}


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min"])
@pytest.mark.parametrize("inputs", ["x c", "c x"])
@pytest.mark.parametrize("rank", [0, 2, 3])
def test_one_constant_is_a_scalar_unless_it_adds_axes(op, inputs, rank):
    constant = np.full((1,) * rank, 1.7, np.float32)
    operators = check(node(op, inputs), {"x": np.abs(floats(3, 5))}, {"c": constant})
    assert all(name.endswith("_scalar") == (rank <= 2) for name in operators)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Less", "Equal"])
def test_int64_is_exact(op):
    x = np.array([2**55 + 1, -(2**55) - 3, 7, 5], np.int64)
    check(node(op, "x c"), {"x": x}, {"c": np.array([5, 3, -2, 2**55 + 1], np.int64)})


def test_a_chain_of_integer_steps_stays_integer():
    nodes = [node("Add", "x x", "a"), node("Abs", "a", "b"), node("Mul", "b x")]
    check(nodes, {"x": np.array([2**30 + 1, -3], np.int64)})


def test_cast_to_the_same_type_disappears():
    nodes = [node("Cast", "x", "a", to=1), node("Relu", "a")]
    assert check(nodes, {"x": IMAGE}) == {"relu": 1}


@pytest.mark.parametrize(
    ("op", "attrs", "opset"),
    [
        ("Clip", {"min": -0.5, "max": 0.25}, 7),
        ("Clip", {"max": 0.25}, 10),
        ("Hardmax", {"axis": 2}, 11),
        ("ReduceSum", {"axes": [1, -1], "keepdims": 0}, 11),
        ("ReduceL2", {"axes": [1]}, 11),
        ("ReduceMean", {"axes": [-1, 2], "keepdims": 0}, 13),
        ("ReduceMean", {"axes": [1, 2]}, 13),
        ("ReduceMax", {"axes": [0, 1, 2, 3], "keepdims": 0}, 13),
    ],
)
def test_attributes_of_older_opsets(op, attrs, opset):
    check(node(op, "x", **attrs), {"x": IMAGE}, opset=opset)


def test_top_k_as_an_attribute_and_of_nothing():
    check(node("TopK", "x", "y i", k=2, axis=1), {"x": IMAGE}, opset=9)
    check(node("TopK", "x k", "y i"), {"x": IMAGE}, {"k": np.array([0])})


@pytest.mark.parametrize("op", ["Gelu", "FastGelu", "BiasGelu", "QuickGelu"])
def test_onnx_runtimes_gelus(op):
    inputs = "x b" if op in ("FastGelu", "BiasGelu") else "x"
    check(node(op, inputs, domain="com.microsoft"), {"x": IMAGE}, {"b": floats(6)})


@pytest.mark.parametrize(
    ("equation", "shapes", "is_product"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], True),
        ("bqhd,bkhd->bhqk", [(2, 4, 3, 5), (2, 6, 3, 5)], True),
        ("bchw,bnc->bnhw", [(2, 3, 4, 5), (2, 6, 3)], True),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)], True),
        ("...ij,...jk", [(2, 1, 4, 5), (1, 3, 5, 6)], True),
        ("xid,yjd->jyix", [(2, 3, 4), (5, 6, 4)], True),
        ("abc,dbc->ad", [(2, 3, 4), (5, 3, 4)], False),
        ("i,j->ij", [(2,), (3,)], False),
        ("ab,bc,cd->da", [(20, 30), (30, 4), (4, 5)], False),
        ("ab,cb->c", [(2, 3), (4, 3)], False),
    ],
)
def test_einsum(equation, shapes, is_product):
    feed = {f"x{index}": floats(*shape) for index, shape in enumerate(shapes)}
    operators = check(node("Einsum", " ".join(feed), equation=equation), feed)
    assert ("_requant_matmul" in operators) == is_product


@pytest.mark.parametrize(
    ("equation", "words"),
    [
        ("ij->ik", "no input has it"),
        ("ijk->i", "does not fit"),
        ("ij,jk", "a term for each"),
        ("i.j", "only letters"),
        ("ii", "is multiplied with"),
    ],
)
def test_a_bad_einsum_is_refused(equation, words):
    feed = {"x": floats(2, 3)}
    with pytest.raises(requant.Error, match=words):
        run(load(make_model(node("Einsum", "x", equation=equation), feed)), feed)


BETWEEN_LAYERS = {
    "gelu": [
        node("Div", "a root2", "d"),
        node("Erf", "d", "e"),
        node("Add", "e one", "f"),
        node("Mul", "a f", "g"),
        node("Mul", "g half", "b"),
    ],
    "cubic": [
        node("Pow", "a three", "d"),
        node("Mul", "half d", "e"),
        node("Add", "a e", "f"),
        node("Tanh", "f", "b"),
    ],
    "hard_swish": [
        node("Add", "a three", "d"),
        node("Clip", "d zero six", "e"),
        node("Mul", "a e", "f"),
        node("Div", "f six", "b"),
    ],
    "HardSwish": [node("HardSwish", "a", "b")],
    "Selu": [node("Selu", "a", "b")],
    "relu6": [node("Clip", "a zero six", "b")],
    "mean": [node("ReduceMean", "a", "b", axes=[2, 3])],
}


@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_is_one_int8_step_between_layers(name):
    nodes = [node("Conv", "x w", "a"), *BETWEEN_LAYERS[name], node("Conv", "b w")]
    constants = scalars(zero=0, half=0.5, one=1, root2=2**0.5, three=3, six=6)
    feed = {"x": IMAGE}
    proto = make_model(nodes, feed, {"w": floats(4, 4, 1, 1) / 2, **constants})

    int8 = requant.quantize(load(proto), calib=[feed], disable="repair")

    operators = int8.summary().operators
    others = {op: n for op, n in operators.items() if "conv" not in op and "requantize" not in op}
    assert sum(others.values()) == 3, "quantize, the step and dequantize"
    expected = run_onnxruntime(proto, feed)["y"]
    assert np.linalg.norm(run(int8, feed)["y"] - expected) < 0.08 * np.linalg.norm(expected)
