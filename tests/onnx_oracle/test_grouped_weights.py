"""Weights in groups: ONNX Runtime's operators and blocked DequantizeLinear, in and out."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import requant
from onnx_support import floats, load, make_model, node, run, run_onnxruntime

MS = {"domain": "com.microsoft"}
LAYER, TABLE = "_requant_grouped_fully_connected", "_requant_grouped_embedding"
IDS = np.array([[0, 18, -1], [7, 7, 3]])


def sqnr_db(expected, actual):
    assert actual.shape == expected.shape
    noise = np.sum((actual.astype(float) - expected) ** 2)
    return 10 * np.log10(np.sum(expected.astype(float) ** 2) / max(noise, 1e-30))


def whole_numbers(*shape):
    """Data that rounding in blocks leaves as it is."""
    x = np.random.default_rng(1).integers(-127, 128, shape).astype(np.float32)
    x[..., ::16] = 127
    return x


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def add_codes(model, name, kind, *shape):
    low, high = {"INT4": (-8, 8), "UINT4": (0, 16), "INT8": (-128, 128), "UINT8": (0, 256)}[kind]
    codes = np.random.default_rng(shape).integers(low, high, shape).ravel().tolist()
    model.graph.initializer.append(
        helper.make_tensor(name, getattr(TensorProto, kind), shape, codes)
    )


def written(model, tmp_path):
    model.save(tmp_path / "out.onnx")
    proto = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(proto)
    return proto


def operators(proto):
    return [n.op_type for n in proto.graph.node]


def assert_reads_and_writes(proto, feed, tmp_path, operator, *, written_as):
    expected = run_onnxruntime(proto, feed)["y"]
    model = load(proto)
    assert operator in model.summary().operators
    assert "_requant_dequantize_linear" not in model.summary().operators
    assert sqnr_db(expected, run(model, feed)["y"]) > 100
    again = written(model, tmp_path)
    assert written_as in operators(again)
    # With 8-bit data, ONNX Runtime's own kernels round more than these numbers need.
    for each in again.graph.node:
        for attribute in each.attribute:
            attribute.i *= attribute.name != "accuracy_level"
    assert sqnr_db(expected, run_onnxruntime(again, feed)["y"]) > 100
    np.testing.assert_array_equal(run(load(again), feed)["y"], run(model, feed)["y"])
    return again


def n_bits(x, *, bits=4, block=32, zero_points=None, bias=False, **attributes):
    n, k = 19, x.shape[-1]
    blocks = -(-k // block)
    constants = {"w": random_bytes(n, blocks, block * bits // 8), "s": floats(n * blocks)}
    if zero_points == "packed":
        constants["z"] = random_bytes(n * -(-blocks * bits // 8))
    elif zero_points == "float":
        constants["z"] = floats(n * blocks, seed=1) + 8
    if bias:
        constants["b"] = floats(n)
    inputs = f"x w s {'z' if zero_points else '-'} - {'b' if bias else '-'}".rstrip(" -")
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block} | attributes
    return make_model(node("MatMulNBits", inputs, **attributes, **MS), {"x": x}, constants)


@pytest.mark.parametrize(
    ("bits", "block", "k", "zero_points", "bias"),
    [
        (4, 32, 96, None, False),
        (4, 32, 96, "packed", True),
        (4, 16, 40, "packed", False),
        (4, 128, 300, "float", True),
        (4, 256, 20, "packed", False),
        (8, 32, 96, None, True),
        (8, 64, 130, "packed", False),
        (2, 32, 128, None, False),
    ],
)
def test_mat_mul_n_bits(tmp_path, bits, block, k, zero_points, bias):
    x = whole_numbers(2, 3, k)
    proto = n_bits(x, bits=bits, block=block, zero_points=zero_points, bias=bias)
    assert_reads_and_writes(proto, {"x": x}, tmp_path, LAYER, written_as="MatMulNBits")


def test_any_data_loses_only_its_rounding_to_8_bits():
    x = floats(5, 256)
    x[:, 3] *= 50
    proto = n_bits(x)
    assert sqnr_db(run_onnxruntime(proto, {"x": x})["y"], run(load(proto), {"x": x})["y"]) > 33


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"N": 20}, "call for 20 rows"),
        ({"K": 128}, "call for 19 rows"),
        ({"N": 0}, "must be from 1"),
        ({"block_size": 24}, "power of two"),
    ],
)
def test_attributes_that_do_not_fit_are_refused(attributes, words):
    with pytest.raises(requant.Error, match=f"MatMulNBits.*{words}"):
        load(n_bits(floats(1, 96), **attributes))


def test_reordered_columns_are_refused():
    proto = n_bits(floats(1, 64))
    proto.graph.node[0].input.extend(["", "order"])
    proto.graph.initializer.append(
        helper.make_tensor("order", TensorProto.INT32, [64], [0, 1] * 32)
    )
    with pytest.raises(requant.Error, match="g_idx"):
        load(proto)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("kind", ["INT4", "UINT4", 4, 8])
def test_gather_block_quantized(tmp_path, kind, has_zero_points):
    constants = {"s": floats(19, 3)}
    bits = {} if isinstance(kind, str) else {"bits": kind}
    if bits:
        constants["w"] = random_bytes(19, 12 * kind)
        constants["z"] = random_bytes(19, -(-3 * kind // 8))
    inputs = "w x s z" if has_zero_points else "w x s"
    gather = node("GatherBlockQuantized", inputs, block_size=32, **bits, **MS)
    proto = make_model(gather, {"x": IDS}, constants, opset=21)
    if not bits:
        add_codes(proto, "w", kind, 19, 83)
        add_codes(proto, "z", kind, 19, 3)
    assert_reads_and_writes(proto, {"x": IDS}, tmp_path, TABLE, written_as="GatherBlockQuantized")


def test_a_gather_along_its_blocks_is_read_too():
    gather = node("GatherBlockQuantized", "w x s", block_size=16, quantize_axis=0, **MS)
    proto = make_model(gather, {"x": IDS}, {"s": floats(2, 5)}, opset=21)
    add_codes(proto, "w", "INT4", 19, 5)
    expected = run_onnxruntime(proto, {"x": IDS})["y"]
    np.testing.assert_array_equal(run(load(proto), {"x": IDS})["y"], expected)


@pytest.mark.parametrize("reader", ["MatMul", "Gemm", "Gather"])
@pytest.mark.parametrize(
    ("kind", "block", "has_zero_points"),
    [("INT4", 32, False), ("UINT4", 48, True), ("INT4", 128, True), ("INT8", 16, True)],
)
def test_blocked_dequantize_linear(tmp_path, reader, kind, block, has_zero_points):
    order = -1 if reader == "MatMul" else 1
    shape, grids = (19, 99)[::order], (19, -(-99 // block))[::order]
    inputs = "w s z" if has_zero_points else "w s"
    nodes = [
        node("DequantizeLinear", inputs, "real", axis=int(order == 1), block_size=block),
        {
            "MatMul": node("MatMul", "x real"),
            "Gemm": node("Gemm", "x real b", transB=1),
            "Gather": node("Gather", "real x"),
        }[reader],
    ]
    feed = {"x": IDS if reader == "Gather" else whole_numbers(3, 99)}
    proto = make_model(nodes, feed, {"s": floats(*grids), "b": floats(19)}, opset=21)
    add_codes(proto, "w", kind, *shape)
    add_codes(proto, "z", kind, *grids)
    operator = TABLE if reader == "Gather" else LAYER
    again = assert_reads_and_writes(proto, feed, tmp_path, operator, written_as="DequantizeLinear")
    assert [n.domain for n in again.graph.node if n.domain] == []
    has_nibbles = any(x.data_type == TensorProto.UINT4 for x in again.graph.initializer)
    assert has_nibbles == kind.endswith("4")


def small_codes_around(zero_points):
    nodes = [
        node("DequantizeLinear", "w s z", "real", axis=1, block_size=32),
        node("Gemm", "x real", transB=1),
    ]
    codes = (random_bytes(19, 64) % 8).astype(np.int8 if zero_points.dtype == np.int8 else np.uint8)
    feed = {"x": whole_numbers(3, 64)}
    constants = {"w": codes, "s": floats(19, 2), "z": zero_points}
    return make_model(nodes, feed, constants, opset=21), feed


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_small_codes_keep_8_bits_if_their_zero_points_need_them(tmp_path, dtype):
    proto, feed = small_codes_around(random_bytes(19, 2).view(dtype))
    assert_reads_and_writes(proto, feed, tmp_path, LAYER, written_as="DequantizeLinear")


def test_zero_points_that_are_no_codes_are_not_written(tmp_path):
    proto, _ = small_codes_around(np.full((19, 2), 0.5, np.float32))
    with pytest.raises(requant.Error, match=r"zero.point"):
        load(proto).save(tmp_path / "out.onnx")


def test_rounding_to_4_bits_at_run_time_is_refused():
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z")]
    proto = make_model(nodes, {"x": floats(4)}, {"s": np.float32(0.01)}, opset=21)
    add_codes(proto, "z", "INT4")
    with pytest.raises(requant.Error, match="not supported"):
        load(proto)


def tied_model(ids):
    table = floats(512, 72)
    nodes = [
        node("Gather", "table x", "rows"),
        node("MatMul", "rows w", "hidden"),
        node("MatMul", "hidden head"),
    ]
    constants = {"table": table, "w": floats(72, 72) / 8, "head": table.T.copy()}
    return load(make_model(nodes, {"x": ids}, constants, shapes={"x": ["batch", "length"]}))


@pytest.mark.filterwarnings("ignore:.*damaged")
def test_onnx_runtime_runs_what_was_quantized_and_a_tied_table_is_written_once(tmp_path):
    ids = np.random.default_rng(0).integers(0, 512, (16, 24))
    model = requant.quantize(tied_model(ids), ids, weight_bits=4, target="onnx", threads=1)
    proto = written(model, tmp_path)
    assert operators(proto).count("MatMulNBits") == 2
    assert operators(proto).count("GatherBlockQuantized") == 1
    assert sum(len(x.raw_data) >= 512 * 72 // 2 for x in proto.graph.initializer) == 1
    ours = run(model, {"x": ids})["y"]
    for optimize in (False, True):
        assert sqnr_db(ours, run_onnxruntime(proto, {"x": ids}, optimize=optimize)["y"]) > 35
    again = load(proto)
    assert again.summary().parameter_bytes < model.summary().parameter_bytes + 100
    np.testing.assert_array_equal(run(again, {"x": ids})["y"], ours)
