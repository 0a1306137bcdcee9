"""Stock MXNet runs the files of `--target mxnet` in int8, and refuses those that are ours alone."""

import json

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from harness.mxnet_int8 import GRANULARITIES
from networks import NETWORKS, S, network
from trained import BROKEN_BY_FUSING, CHANCE, TRAINED, Subject, layer_count, trained


@pytest.mark.parametrize("name", TRAINED)
def test_trained_model_is_as_close_to_float_as_by_mxnets_quantizer(requant, tmp_path, name):
    subject = trained(name)
    # Where MXNet ruins the model, the bar is a result that is plainly more than noise.
    to_beat = 18
    if name not in BROKEN_BY_FUSING:
        files = (subject.by_mxnet(tmp_path, quantize_granularity=g) for g in GRANULARITIES)
        to_beat = max(map(subject.in_mxnet, files))

    ours = subject.by_requant(requant, tmp_path)

    assert layer_count(ours, "float") <= layer_count(ours, "int8") // 10
    assert to_beat > 6
    assert subject.in_mxnet(ours) >= to_beat - CHANCE
    assert subject.in_requant(requant, ours) >= to_beat - CHANCE


@pytest.mark.parametrize("flags", [[], ["--mode", "full"], ["--method", "none"]], ids=str)
@pytest.mark.parametrize("name", NETWORKS)
def test_network(requant, tmp_path, name, flags):
    subject = network(name)

    ours = subject.by_requant(requant, tmp_path, *flags)

    # Each defect that these steer round would leave less than 22 dB.
    assert subject.in_mxnet(ours) > 26
    assert subject.in_requant(requant, ours) > 28
    assert layer_count(ours, "float") == (name == "grouped")
    assert mx.sym.load(str(ours)).list_outputs() == subject.model.symbol.list_outputs()


@pytest.mark.parametrize(
    "name", ["batch_norm", "leaky", "relu6", "signed_sum_relu", "unsigned_sum_relu", "pooling"]
)
def test_codes_go_from_layer_to_layer(requant, tmp_path, name):
    nodes = json.loads(network(name).by_requant(requant, tmp_path).read_text())["nodes"]
    operators = [node["op"] for node in nodes]
    assert operators.count("_contrib_quantize_v2") == operators.count("_contrib_dequantize") == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_mxnet_finds_the_weights_that_were_rounded_for_it(requant, tmp_path, sign):
    """Whole weights up to 127 times the units of the data give whole sums, which are codes too."""
    weight = np.random.default_rng(0).integers(-126, 127, (16, 16, 1, 1))
    weight[range(16), range(16)] = sign * 127
    units = np.eye(16, dtype=np.float32).reshape(16, 16, 1, 1)
    layer = S.Convolution(S.var("data"), S.var("w"), kernel=(1, 1), num_filter=16, no_bias=True)
    subject = Subject(Checkpoint(layer, {"w": mx.nd.array(weight * 0.37)}), units, units)

    ours = subject.by_requant(requant, tmp_path, "--method", "naive")

    assert subject.in_mxnet(ours) > 100


def test_other_sizes_and_batches_run(requant, tmp_path):
    subject = network("pooling")
    int8 = Checkpoint.load(subject.by_requant(requant, tmp_path))
    feed = {"data": subject.calibration[:3, :, :9, :7]}
    assert sqnr_db(*subject.model.run(feed), *int8.run(feed)) > 30


def test_uncalibrated_ranges_follow_each_batch(requant, tmp_path):
    subject = network("perceptron")
    int8 = Checkpoint.load(subject.by_requant(requant, tmp_path, "--method", "none"))
    samples = np.concatenate([subject.calibration[:8] / 10, subject.calibration[:8]])
    assert sqnr_db(subject.model.predict(samples, 8), int8.predict(samples, 8)) > 30


def one_node_file(folder, op, attrs):
    nodes = [{"op": "null", "name": "data", "inputs": []}]
    nodes.append({"op": op, "name": "node", "attrs": attrs, "inputs": [[0, 0, 0]]})
    graph = {"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}
    graph["attrs"] = {"mxnet_version": ["int", 10901]}
    (folder / "one-symbol.json").write_text(json.dumps(graph))
    return folder / "one-symbol.json"


@pytest.mark.parametrize(
    ("op", "attrs", "lacked"),
    [
        ("_requant_function", {"function": "add #0 3;mul #0 #1"}, "such operator"),
        ("Pooling", {"kernel": "(2, 2)", "pad_end": "(1, 1)"}, "attribute 'pad_end'"),
        ("Pooling", {"kernel": "(2, 2)", "dilate": "(2, 2)"}, "attribute 'dilate'"),
        ("argmax", {"axis": "1", "select_last_index": "True"}, "attribute 'select_last_index'"),
        # MXNet would let this one pass, and ignore it.
        ("ones_like", {"dtype": "int32"}, "attribute 'dtype'"),
    ],
)
def test_a_float_model_that_is_ours_alone(requant, tmp_path, op, attrs, lacked):
    source, target = one_node_file(tmp_path, op, attrs), tmp_path / "out-symbol.json"
    feed = {"data": np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4)}

    flags = ["--method", "none", "--target", "mxnet", "-o", target]
    refusal = requant("quantize", source, *flags, check=False)
    assert (refusal.returncode, target.exists()) == (1, False)
    assert f"'node' ({op}): stock MXNet has no {lacked}" in refusal.stderr

    requant("convert", source, "-o", target)
    np.testing.assert_equal(run(requant, target, feed=feed), run(requant, source, feed=feed))
    with pytest.raises(mx.MXNetError, match="Unknown field requant"):
        mx.sym.load(str(target))
