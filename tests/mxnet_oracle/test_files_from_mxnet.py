"""Files that MXNet quantized run on our int8 kernels, at least as close to float as in MXNet."""

import json

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib.quantization import quantize_model

from harness.checkpoint import Checkpoint, params_beside
from harness.inference import run
from networks import NETWORKS, S, network
from support import NETWORK_ROUNDING, assert_close
from trained import BROKEN_BY_FUSING, CHANCE, TRAINED, layer_count, trained

MODES = {
    "naive": {},
    "by_channel": {"quantize_granularity": "channel-wise", "quantize_mode": "full"},
    "uncalibrated": {"calib_mode": "none"},
}
# MXNet quantizes these, and then cannot run them.
UNRUNNABLE = {("hard_swish", "by_channel"), ("attention", "uncalibrated")}


def check(requant, subject, symbol_file, chance=CHANCE):
    report = requant.json("inspect", symbol_file)
    assert len(report["int8_layers"]) >= layer_count(symbol_file, "int8") > 0
    closeness = subject.in_requant(requant, symbol_file)
    assert closeness >= subject.in_mxnet(symbol_file) - chance
    return closeness


@pytest.mark.parametrize("name", [name for name in TRAINED if name not in BROKEN_BY_FUSING])
def test_trained_model(requant, tmp_path, name):
    subject = trained(name)
    assert check(requant, subject, subject.by_mxnet(tmp_path)) > 6


@pytest.mark.parametrize(
    "options",
    [
        MODES["by_channel"],
        MODES["uncalibrated"],
        {"quantized_dtype": "int8"},
        {"calib_mode": "entropy"},
        # Its unfused convolution has no working kernel.
        {"function": quantize_model, "excluded_op_names": ["Convolution"]},
    ],
    ids=["by_channel", "uncalibrated", "int8", "entropy", "unfused"],
)
def test_trained_model_in_other_modes(requant, tmp_path, options):
    # MXNet's entropy search takes a second a tensor, and this model has few.
    subject = trained("mnist_lenet_small" if "entropy" in options.values() else "mtcnn_det3")
    assert check(requant, subject, subject.by_mxnet(tmp_path, **options)) > 6


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for name in NETWORKS
        for mode in MODES
        if (name, mode) not in UNRUNNABLE and name != "sum_in_1d"
    ],
)
def test_network(requant, tmp_path, name, mode):
    """This holds even where a defect of MXNet's kernels ruins its own result."""
    subject = network(name)
    # Where MXNet does not saturate, this seed's few outputs are 1.7 dB closer there. Over 20 seeds
    # ours are 0.7 dB closer, with a deviation of 0.7.
    chance = 2 if (name, mode) == ("perceptron", "by_channel") else CHANCE
    assert check(requant, subject, subject.by_mxnet(tmp_path, **MODES[mode]), chance) > 28


@pytest.mark.parametrize("name", ["batch_norm", "unsigned_sum_relu", "perceptron", "attention"])
def test_fused_float_graph(requant, tmp_path, name):
    subject = network(name)
    fused = Checkpoint(subject.model.symbol.get_backend_symbol("MKLDNN"), subject.model.params)
    assert "_sg_mkldnn_" in fused.symbol.tojson()

    outputs = run(requant, fused.save(tmp_path / "fused-symbol.json"), feed=subject.feed)

    assert list(outputs) == fused.symbol.list_outputs()
    assert_close(*outputs.values(), *subject.expected, NETWORK_ROUNDING)


def test_attention_multiplies_integers(requant, tmp_path):
    operators = requant.json("inspect", network("attention").by_mxnet(tmp_path))["operators"]
    assert operators["_requant_row_batch_dot"] == 2


def test_saved_in_our_format_it_is_smaller_and_gives_the_same_bits(requant, tmp_path):
    subject = trained("cifar_resnet20_v1")
    theirs, ours = subject.by_mxnet(tmp_path), tmp_path / "ours-symbol.json"

    requant("convert", theirs, "-o", ours)

    np.testing.assert_equal(*(run(requant, file, feed=subject.feed) for file in (theirs, ours)))
    assert params_beside(ours).stat().st_size < 0.3 * params_beside(theirs).stat().st_size


def edit(symbol_file, change):
    graph = json.loads(symbol_file.read_text())
    for node in graph["nodes"]:
        change(node)
    symbol_file.write_text(json.dumps(graph))


@pytest.mark.parametrize("name", ["unsigned_sum_relu", "perceptron"])
def test_names_of_mxnet_2(requant, tmp_path, name):
    def rename(node):
        node["op"] = node["op"].replace("_sg_mkldnn_", "_sg_onednn_")
        if node.get("attrs", {}).pop("enable_float_output", None):
            node["attrs"]["enabled_float_output"] = "float32"

    subject = network(name)
    symbol_file = subject.by_mxnet(tmp_path)
    expected = run(requant, symbol_file, feed=subject.feed)
    edit(symbol_file, rename)

    assert "_sg_onednn_" in symbol_file.read_text()
    np.testing.assert_equal(run(requant, symbol_file, feed=subject.feed), expected)


def test_batch_dot_of_mxnet_2(requant, tmp_path):
    """MXNet 1.9.1 writes the file with a stand-in, which has the same inputs."""
    rng = np.random.default_rng(0)
    feed = {name: rng.integers(-127, 128, (2, 3, 5)).astype(np.float32) for name in "ab"}
    a, b = (
        S.contrib.quantize_v2(S.var(x), min_calib_range=-127, max_calib_range=127) for x in "ab"
    )
    stand_in = S.contrib.quantized_elemwise_mul(a[0], b[0], a[1], a[2], b[1], b[2], name="product")
    symbol_file = Checkpoint(stand_in[0], {}).save(tmp_path / "model-symbol.json")

    def replace(node):
        if node["name"] == "product":
            body = S.batch_dot(S.var("x"), S.var("y"), transpose_b=True)
            node["op"], node["subgraphs"] = "_sg_onednn_batch_dot", [json.loads(body.tojson())]
            node["attrs"] = {"quantized": "True", "enabled_float_output": "float32"}

    edit(symbol_file, replace)

    (product,) = run(requant, symbol_file, feed=feed).values()
    assert_close(product, feed["a"] @ feed["b"].transpose(0, 2, 1), 1e-6)
    assert "_requant_quantized_batch_dot" in requant.json("inspect", symbol_file)["operators"]


def test_unfused_operators_of_mxnet_2(requant, tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (2, 3, 4, 5)).astype(np.float32)
    codes = S.contrib.quantize_v2(S.var("data"), min_calib_range=-1, max_calib_range=1)
    moved = S.contrib.quantized_flatten(*codes)
    params = {name: mx.nd.ones(4) for name in ("gamma", "beta", "mean", "var")}
    norm = S.contrib.quantized_batch_norm(
        moved[0], *map(S.var, params), moved[1], moved[2], min_calib_range=0, max_calib_range=1
    )
    symbol_file = tmp_path / "model-symbol.json"
    S.contrib.dequantize(*norm).save(str(symbol_file))
    mx.nd.save(str(params_beside(symbol_file)), params)

    def replace(node):
        if node["op"].endswith("flatten"):
            node["op"], node["attrs"] = "_npx_quantized_transpose", {"axes": "(0, 2, 1, 3)"}
        elif node["op"].endswith("batch_norm"):
            node["op"] += "_relu"

    edit(symbol_file, replace)

    (actual,) = run(requant, symbol_file, feed={"data": x}).values()
    np.testing.assert_allclose(actual, np.maximum(x.transpose(0, 2, 1, 3), 0), atol=1.1 / 127)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda node: node.pop("subgraphs"), "must hold one subgraph"),
        (lambda node: node["inputs"].pop(), "are not those of its subgraph"),
        (lambda node: node.update(inputs=node["inputs"][:1]), "fewer inputs than its subgraph"),
        (lambda node: node["attrs"].update(quantized="False"), "are not those of its subgraph"),
        (lambda node: node["attrs"].update(max_calib_range="wide"), "cannot be 'wide'"),
        (lambda node: node["subgraphs"][0].update(heads=[[99, 0, 0]]), "reads node 99"),
        (lambda node: node["subgraphs"][0]["nodes"][-1].update(op="Odd"), "operator 'Odd'"),
    ],
)
def test_damaged_fused_node(requant, tmp_path, damage, message):
    symbol_file = network("batch_norm").by_mxnet(tmp_path)
    edit(symbol_file, lambda node: "subgraphs" in node and damage(node))

    result = requant("inspect", symbol_file, check=False)

    assert result.returncode == 1
    assert message in result.stderr
    assert str(symbol_file) in result.stderr
