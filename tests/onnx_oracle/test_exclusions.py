"""Operators that stay in float, by ONNX's names."""

import pytest

import requant
from onnx_support import floats, load, make_model, node

FEED = {"x": floats(8, 16, 6)}
LAYERS = ["conv", "product", "attention", "gemm"]


def model():
    nodes = [
        node("Conv", "x k", "a", name="conv"),
        node("MatMul", "a w", "b", name="product"),
        node("Add", "b bias", "c"),
        node(
            "Attention",
            "c qkv qkv_bias",
            "d",
            name="attention",
            num_heads=2,
            domain="com.microsoft",
        ),
        node("Flatten", "d", "e"),
        node("Gemm", "e v", name="gemm"),
    ]
    shapes = {
        "k": (16, 16, 1),
        "w": (6, 32),
        "bias": (32,),
        "qkv": (32, 96),
        "qkv_bias": (96,),
        "v": (512, 16),
    }
    return load(make_model(nodes, FEED, {name: floats(*s) / 6 for name, s in shapes.items()}))


@pytest.mark.parametrize(
    ("operator", "layers"),
    [
        ("Conv", ["conv"]),
        ("MatMul", ["product"]),
        ("Gemm", ["gemm"]),
        ("Attention", ["attention"]),
        ("Add", []),
        ("ConvTranspose", []),
        ("FullyConnected", ["product", "attention", "gemm"]),
    ],
)
def test_an_operator_stays_in_float(operator, layers):
    int8 = requant.quantize(model(), [FEED], method="naive", mode="full", exclude_ops=operator)
    summary = int8.summary()
    assert summary.float_layers == layers
    assert summary.int8_layers == [name for name in LAYERS if name not in layers]
    assert summary.operators.get("_requant_matmul", 0) == (2 if operator == "Attention" else 0)


def test_a_name_that_is_nobodys_is_refused():
    with pytest.raises(requant.Error, match="Convv"):
        requant.quantize(model(), [FEED], exclude_ops="Convv")
