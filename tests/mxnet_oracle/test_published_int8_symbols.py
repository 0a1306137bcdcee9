"""Graphs that MXNet 1.2 and 1.5 quantized, with seeded weights."""

import json

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint, exact_ndarray
from harness.inference import run
from harness.metrics import sqnr_db
from support import random_params

SIZES = {
    "q_gluoncv_mobilenet1.0_int8": 64,
    "q_gluoncv_resnet50_v1_int8": 64,
    "q_gluoncv_ssd_300_vgg16_atrous_voc_int8": 272,
    "q_gluoncv_ssd_512_mobilenet1.0_voc_int8": 96,
    "q_gluoncv_ssd_512_resnet50_v1_voc_int8": 96,
    "q_shufflenas_entropy": 96,
    "q_shufflenas_naive": 96,
}
# The float operator, and how many inputs it takes. Concat has an attribute for that.
TWINS = {
    "_contrib_quantized_conv": ("Convolution", 3),
    "_contrib_quantized_fully_connected": ("FullyConnected", 3),
    "_contrib_quantized_pooling": ("Pooling", 1),
    "_contrib_quantized_concat": ("Concat", None),
}


def float_meaning(graph, inputs=None):
    """The outputs of a graph that cuts values off at its ranges, but never rounds them."""
    results = []
    for node in graph["nodes"]:
        op, attrs = node["op"], node.get("attrs", {})
        operands = [results[index] for index, _, _ in node["inputs"]]
        if op == "null":
            result = next(inputs) if inputs else mx.sym.var(node["name"])
        elif "subgraphs" in node:
            (result,) = float_meaning(node["subgraphs"][0], iter(operands))
        elif op in TWINS:
            twin, count = TWINS[op]
            result = getattr(mx.sym, twin)(*operands[: count or int(attrs["num_args"])], **attrs)
        elif "quantize" in op:
            result = operands[0]
        else:
            operands = [results[index][output] for index, output, _ in node["inputs"]]
            make = getattr(mx.sym._internal if op.startswith("_") else mx.sym, op)
            result = make(*operands, name=node["name"], **attrs)
        if "max_calib_range" in attrs:
            reach = max(abs(float(attrs[f"{end}_calib_range"])) for end in ("min", "max"))
            result = mx.sym.clip(result, -reach, reach)
        results.append(result)
    return [results[index][output] for index, output, _ in graph["heads"]]


def closeness(expected, actual):
    return np.mean([sqnr_db(*pair) for pair in zip(expected, actual, strict=True)])


@pytest.mark.parametrize("name", SIZES)
def test_fused_graph_is_as_close_to_float_as_in_mxnet(requant, shared, tmp_path, name):
    published = shared(f"mxnet/symbols/{name}-symbol.json")
    rng = np.random.default_rng(0)
    feed = {"data": rng.uniform(-2, 2, (1, 3, SIZES[name], SIZES[name])).astype(np.float32)}
    whole = mx.sym.load(str(published))
    params = random_params(rng, whole, feed)
    # VGG's ranges are in the thousands, since this constant takes its input back to pixel values.
    params |= {name: 255 * x.ones_like() for name, x in params.items() if "init_scale" in name}

    # Boxes that were sorted by random scores cannot be compared, so the graph ends where int8 does.
    graph = json.loads(whole.tojson())
    ends = [i for i, node in enumerate(graph["nodes"]) if node["op"] == "_contrib_dequantize"]
    graph["nodes"] = graph["nodes"][: ends[-1] + 1]
    graph["arg_nodes"] = [i for i in graph["arg_nodes"] if i < ends[-1]]
    graph["heads"] = [[i, 0, 0] for i in ends]
    del graph["node_row_ptr"]
    cut = Checkpoint(mx.sym.load_json(json.dumps(graph)), params)
    expected = Checkpoint(mx.sym.Group(float_meaning(graph)), params).run(feed)
    Checkpoint(whole, params).save_params(tmp_path / "seeded.params")
    model = [published, "--params", tmp_path / "seeded.params"]

    actual = run(requant, *model, "--output", *cut.symbol.list_outputs(), feed=feed)
    outputs = run(requant, *model, feed=feed)
    int8_layers = requant.json("inspect", *model)["int8_layers"]
    (tmp_path / "seeded.params").unlink()  # Up to 130 MB, which pytest would keep.

    to_beat = closeness(expected, cut.run(feed))
    assert to_beat > 6, "MXNet's result is noise, so beating it would prove nothing"
    assert closeness(expected, actual.values()) >= to_beat
    shapes = whole.infer_shape(data=feed["data"].shape)[1]
    assert {name: x.shape for name, x in outputs.items()} == dict(
        zip(whole.list_outputs(), shapes, strict=True)
    )
    assert len(int8_layers) == sum("subgraphs" in node for node in graph["nodes"])


def test_unfused_graph_of_mxnet_1_2(requant, shared, tmp_path):
    """Its convolution has no working kernel in MXNet 1.9.1, so there is only float to go by."""
    published = shared("mxnet/symbols/q_sphereface_mx12-symbol.json")
    graph = json.loads(published.read_text())
    rng = np.random.default_rng(0)
    feed = {"data": rng.uniform(-1, 1, (2, 3, 32, 32)).astype(np.float32)}
    symbol = mx.sym.Group(float_meaning(graph))
    floats, stored = random_params(rng, symbol, feed), {}
    for name, array in floats.items():
        stored[name] = array
        if name.endswith("_quantize"):
            reach = np.abs(array.asnumpy()).max(keepdims=True).reshape(1)
            stored[name] = exact_ndarray(np.rint(array.asnumpy() * 127 / reach).astype(np.int8))
            stored |= {f"{name}_min": mx.nd.array(-reach), f"{name}_max": mx.nd.array(reach)}
    mx.nd.save(str(tmp_path / "seeded.params"), stored)

    actual = run(requant, published, "--params", tmp_path / "seeded.params", feed=feed)

    assert closeness(Checkpoint(symbol, floats).run(feed), actual.values()) > 20
