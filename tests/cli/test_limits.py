"""A file past a limit, or one that claims more than it holds, is refused in little memory."""

import io
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

from cli_support import saved
from demo_model import DEMO_MODEL
from model_texts import (
    call,
    field,
    graph,
    onnx_function,
    onnx_graph,
    onnx_model,
    onnx_node,
    onnx_tensor,
    symbol,
    variable,
    varint,
)

# A child's peak counts the memory of the process that started it, so a small one does that.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024)
"""


def loop(body):
    """Over the first axis of node 0, with the body's only variable bound to each slice."""
    places = {"in_data_locs": "[0]", "in_state_locs": "[]", "remain_locs": "[]"}
    return {**call("_foreach", 0, **places), "subgraphs": [graph(variable("slice"), body)]}


def wide_splits():
    splits = [call("split", 0, num_outputs=65536) for _ in range(2000)]
    return symbol(variable("x"), *splits, call("add_n", *range(1, 2001), num_args=2000))


def nested_branches(depth, innermost="Relu"):
    node = onnx_node(innermost, "x")
    other = onnx_graph([], output="x")
    for _ in range(depth):
        node = onnx_node("If", "x", then_branch=onnx_graph([node]), else_branch=other)
    return node


def doubling_functions(innermost, depth):
    functions = [onnx_function("F0", innermost)]
    for level in range(depth):
        halves = onnx_node(f"F{level}", "x", "t"), onnx_node(f"F{level}", "t")
        functions.append(onnx_function(f"F{level + 1}", *halves))
    return onnx_model([onnx_node(f"F{depth}", "x")], functions=functions)


def growing_sequence():
    nodes = [onnx_node("SequenceConstruct", "x", "s0")]
    nodes += [onnx_node("SequenceInsert", f"s{i} x", f"s{i + 1}") for i in range(30_000)]
    return onnx_model([*nodes, onnx_node("SequenceLength", "s30000")])


def huge_computed_weight():
    nodes = [onnx_node("ConstantOfShape", "sides", "w"), onnx_node("MatMul", "x w")]
    return onnx_model(nodes, [onnx_tensor("sides", np.array([2, 2**29]))])


def npy(shape):
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


def npz(samples, noise):
    """Its directory agrees with the array's header, but only so many bytes are there."""
    header = npy((samples, 1, 28, 28))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("data.npy", header + np.random.default_rng(0).bytes(noise))
        members.getinfo("data.npy").file_size = len(header) + samples * 28 * 28 * 4
    return archive.getvalue()


def params(*records):
    return struct.pack("<3Q", 0x112, 0, len(records)) + b"".join(records)


def dense_record(*shape):
    return struct.pack(f"<Iii{len(shape)}q3i", 0xF993FAC9, 0, len(shape), *shape, 1, 0, 0)


def sparse_zeros(rows):
    shapes = struct.pack("<i2qi2q", 2, 0, 1, 2, rows, 1)
    return struct.pack("<Ii", 0xF993FAC9, 1) + shapes + struct.pack("<5iq", 1, 0, 0, 6, 1, 0)


def png(side):
    """Interlaced, with one bit a pixel. The first pass is there, and touches all of the picture."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 1, 3, 0, 0, 1))
    pixels = chunk(b"IDAT", zlib.compress(bytes(side * side // 64)))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"PLTE", bytes(6)) + pixels + chunk(b"IEND", b"")


def jpeg(side):
    """Progressive and grey, with a scan that holds nothing."""
    frame = b"\xff\xc2" + struct.pack(">HB2H4B", 11, 8, side, side, 1, 1, 0x11, 0)
    return (
        b"\xff\xd8" + frame + b"\xff\xda" + struct.pack(">H6B", 8, 1, 1, 0, 0, 0, 0) + b"\xff\xd9"
    )


def stretched(start, size):
    """A file with a hole, which takes no room on the disk."""
    return lambda: (start, size)


X = variable("x")
ONE = np.ones(1, np.float32)
RELU = onnx_node("Relu", "x")
CASES = {
    "long.json": (stretched(b"{", 2**28 + 1), "at most 256 MiB"),
    "deep.json": (lambda: b"[" * 2**24, "more than 64 levels"),
    "nodes.json": (lambda: b'{"nodes":[' + b'{"a":[]},' * 2_000_000, "more than 1000000 nodes"),
    "values.json": (lambda: b"[" + (b"[" + b"0," * 999 + b"0],") * 30_001, "30000000 values"),
    "rank.json": (lambda: symbol(variable("x", [1] * 9)), "at most 8"),
    "tensors.json": (wide_splits, "more than 2000000 tensors"),
    "parts.json": (lambda: symbol(X, call("split", 0, num_outputs=2**31 - 1)), "1 to 65536"),
    "steps.json": (lambda: symbol(variable("x", [2**31 - 1]), loop(X)), "limit is 65536"),
    "loops.json": (
        lambda: symbol(variable("x", [999, 999, 999]), loop(loop(loop(call("relu", 0))))),
        "more than 1000000 nodes",
    ),
    "cycle.json": (lambda: symbol(call("relu", 1), call("relu", 0)), "cycle"),
    "long.onnx": (stretched(onnx_model([RELU]), 2**31), "under 2 GiB"),
    "cut.onnx": (stretched(b"\x3a" + varint(2**30 + 9), 2**30), "cut off"),
    "nodes.onnx": (lambda: field(7, field(1, b"") * 5_000_000), "more than 1000000 nodes"),
    "names.onnx": (lambda: field(7, field(1, field(1, "") * 11_000_000)), "10000000 names"),
    "rank.onnx": (lambda: onnx_model([RELU], shape=[1] * 9), "9 axes"),
    "weight_rank.onnx": (lambda: onnx_model([RELU], [onnx_tensor("w", ONE, [1] * 9)]), "8 axes"),
    "extents.onnx": (lambda: onnx_model([RELU], [onnx_tensor("w", ONE, [2**30])]), "has 4 bytes"),
    "deep.onnx": (lambda: onnx_model([nested_branches(31)]), "more than 30 levels"),
    "deep_calls.onnx": (
        lambda: onnx_model(
            [nested_branches(20, "F")], functions=[onnx_function("F", nested_branches(20))]
        ),
        "more than 30 levels",
    ),
    "calls.onnx": (lambda: doubling_functions(RELU, 40), "functions unfold"),
    "long_names.onnx": (lambda: doubling_functions(RELU + field(3, "n" * 2**20), 12), "64 MiB"),
    "sequence.onnx": (growing_sequence, "more than 2000000 tensors"),
    "constant.onnx": (huge_computed_weight, "too large to compute"),
    "count.params": (stretched(struct.pack("<3Q", 0x112, 0, 2**24), 2**27), "limit is 1000000"),
    "extents.params": (lambda: params(dense_record(2**15, 2**15)), "cut off"),
    "sparse.params": (lambda: params(sparse_zeros(2**28), sparse_zeros(2**30)), "more than 2 GiB"),
    "extents.npy": (lambda: npy((2**20, 1, 28, 28)), "cut off"),
    "header.npy": (lambda: b"\x93NUMPY\2\0" + struct.pack("<I", 2**31), "header claims"),
    "impossible.npz": (lambda: npz(2**19, 100), "claims more bytes"),
    "short.npz": (lambda: npz(2**19, 2**21), "damaged"),
    "length.rec": (lambda: struct.pack("<2I", 0xCED7230A, 2**29 - 1), "cut off"),
    "large.png": (lambda: png(12_000), "past the limit"),
    "short.png": (lambda: png(11_000), "too short"),
    "chunk.png": (lambda: png(8)[:33] + struct.pack(">I", 2**30) + b"eXIfII*\0", "chunk is longer"),
    "large.jpg": (lambda: jpeg(12_000), "past the limit"),
    "short.jpg": (lambda: jpeg(11_000), "too short"),
    "deep.ranges": (lambda: b"[" * 2**24, "more than 64 levels"),
}


def command_for(path, out):
    if path.suffix in (".json", ".onnx"):
        return ["inspect", path]
    if path.suffix == ".params":
        return ["inspect", DEMO_MODEL, "--params", path]
    if path.suffix == ".ranges":
        return ["quantize", DEMO_MODEL, "--ranges", path, "-o", out / "q-symbol.json"]
    if path.suffix in (".rec", ".png", ".jpg"):
        return ["calibrate", DEMO_MODEL, "--calib", path, "-o", out / "statistics.npz"]
    return ["run", DEMO_MODEL, "--input", path, "-o", out / "y.npz"]


@pytest.mark.parametrize("name", CASES)
def test_a_file_is_refused_within_200_mb(requant, tmp_path, out, name):
    make, words = CASES[name]
    content = make()
    start, size = content if isinstance(content, tuple) else (content, len(content))
    path = tmp_path / name
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    command = [sys.executable, "-S", "-c", MEASURE, requant.path, *command_for(path, out)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    path.unlink()
    status, peak_bytes = map(int, result.stdout.split()[-2:])
    assert status == 1, result.stderr
    assert name in result.stderr
    assert words in result.stderr
    assert peak_bytes < 200e6


def test_subgraphs_may_nest_up_to_the_limit(scores, tmp_path):
    (tmp_path / "deep.onnx").write_bytes(onnx_model([nested_branches(30, "Neg")], shape=[1]))
    data = saved(tmp_path / "x.npy", np.float32([3]))
    assert scores(tmp_path / "deep.onnx", "--input", data).tolist() == [-3]


def write_chain(path, length):
    """Each node adds 1."""
    if path.suffix == ".json":
        nodes = (call("_plus_scalar", i, scalar=1) for i in range(length))
        path.write_bytes(symbol(variable("x", [1, 2]), *nodes))
    else:
        nodes = [onnx_node("Add", f"{i or 'x'} one", str(i + 1)) for i in range(length)]
        one = onnx_tensor("one", ONE)
        path.write_bytes(onnx_model(nodes, [one], shape=[1, 2], output=str(length)))
    return path


@pytest.mark.parametrize("name", ["chain-symbol.json", "chain.onnx"])
def test_a_chain_of_100000_nodes_runs(scores, tmp_path, name):
    data = saved(tmp_path / "x.npy", np.float32([[1, -2]]))
    result = scores(write_chain(tmp_path / name, 100_000), "--input", data)
    assert result.tolist() == [[100_001, 99_998]]
