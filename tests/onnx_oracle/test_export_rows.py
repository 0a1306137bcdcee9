"""Transformers as ONNX files: layers with ranges by row, and tables that are stored once."""

import numpy as np
import pytest

import requant
from export_support import export
from harness.metrics import sqnr_db
from onnx_support import floats, load, make_model, node, run, run_onnxruntime
from peers import compile_openvino, fused_by_onnxruntime, openvino_layer_types
from requant import sym

WORDS, WIDTH = 1024, 96
TABLE = floats(WORDS, WIDTH) / 10


def tokens(count, seed=0):
    return {"ids": np.random.default_rng(seed).integers(0, WORDS, (count, 12))}


def language_model(head=None):
    """Its last layer's data has a few loud channels. `head` is that layer's own weight."""
    constants = {f"w{name}": floats(WIDTH, WIDTH, seed=i) / 16 for i, name in enumerate("qkv")}
    constants |= {"table": TABLE, "ones": np.ones(WIDTH, np.float32)}
    constants["loud"] = np.where(np.arange(WIDTH) % 32 == 0, 30, 1).astype(np.float32)
    nodes = [
        node("Gather", "table ids", "rows"),
        node("LayerNormalization", "rows ones", "x"),
        *(node("MatMul", f"x w{name}", name) for name in "qkv"),
        node("Transpose", "k", "keys", perm=[0, 2, 1]),
        node("MatMul", "q keys", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares v", "attended"),
        node("Add", "x attended", "sum"),
        node("LayerNormalization", "sum loud", "last"),
    ]
    if head is None:
        nodes.append(node("Transpose", "table", "head"))
    else:
        constants["head"] = head
    nodes.append(node("MatMul", "last head"))
    return make_model(nodes, tokens(1), constants, shapes={"ids": ("batch", "tokens")})


def size_of(model, path):
    return sum(file.stat().st_size for file in model.save(path) if file.suffix != ".json")


def test_a_transformer_keeps_its_accuracy_in_integer_kernels():
    source, feed = language_model(), tokens(8, seed=1)
    exact = run_onnxruntime(source, feed)["y"]
    ours = run(requant.quantize(load(source), tokens(32)), feed)["y"]
    int8 = requant.quantize(load(source), tokens(32), target="onnx")
    proto = export(int8)
    compiled, read_back = compile_openvino(proto), load(proto)

    assert fused_by_onnxruntime(proto)["MatMulIntegerToFloat"] == 4
    assert openvino_layer_types(compiled) == ["u8"] * 4
    assert len(read_back.summary().int8_layers) == 4
    assert sqnr_db(exact, ours) > 25
    for theirs in (
        run_onnxruntime(proto, feed, optimize=True),
        compiled(feed),
        run(read_back, feed),
    ):
        assert sqnr_db(exact, theirs["y"]) > sqnr_db(exact, ours) - 1
        assert sqnr_db(run(int8, feed)["y"], theirs["y"]) > 50


@pytest.mark.parametrize(
    ("shape", "flatten"), [((5, 33), True), ((5, 3, 11), True), ((5, 3, 33), False), ((33,), False)]
)
def test_each_row_has_its_own_range_and_no_sum_saturates(shape, flatten):
    weight, bias = np.sign(floats(7, 33)), floats(7) / 1000
    data = sym.var("x", (None,) * (len(shape) - 1) + shape[-1:])
    layer = sym.FullyConnected(data, num_hidden=7, flatten=flatten, name="fc")
    model = requant.Model.from_symbols({"y": layer}, {"fc_weight": weight, "fc_bias": bias})
    proto = export(requant.quantize(model, target="onnx", method="none"))
    # Both ends of the codes, in rows of very different sizes, of one sign, and of zeros.
    rows = np.where(floats(*shape) > -1, 4, -1).astype(np.float32).reshape(-1, 33)
    rows *= np.float32(10) ** (np.arange(len(rows), dtype=np.float32) % 5 - 2)[:, None]
    rows[1:2], rows[2:3], rows[3:4] = 0, 3, -3
    feed = {"x": rows.reshape(shape)}

    assert fused_by_onnxruntime(proto)["MatMulIntegerToFloat"] == 1
    for theirs in (run_onnxruntime(proto, feed, optimize=True), run(load(proto), feed)):
        error = np.abs(theirs["y"].reshape(-1, 7) - (rows @ weight.T + bias))
        assert np.all(error <= 1e-3 * np.abs(rows).max(axis=1, keepdims=True) + 1e-6)


@pytest.mark.parametrize(
    ("head", "tables"),
    [(None, 1), (TABLE.T.copy(), 1), (TABLE.T + floats(WIDTH, WORDS) / 1000, 2)],
    ids=["tied", "copied", "alike"],
)
def test_a_tied_table_is_stored_once(tmp_path, head, tables):
    source, feed = language_model(head), tokens(8, seed=1)
    exact = run_onnxruntime(source, feed)["y"]
    sizes = []
    for target, name in [("requant", "q-symbol.json"), ("onnx", "q.onnx")]:
        sizes.append(
            size_of(requant.quantize(load(source), tokens(32), target=target), tmp_path / name)
        )
        assert sqnr_db(exact, run(requant.load(tmp_path / name), feed)["y"]) > 25
        assert (sizes[-1] - 3 * WIDTH**2) // TABLE.size == tables
    assert sizes[1] < 1.15 * sizes[0]
