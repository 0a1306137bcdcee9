"""What Gluon exports in NumPy mode loads, and gives Gluon's results."""

import json
import re

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import HybridBlock, nn, rnn
from mxnet.gluon.data.vision import transforms

from harness.inference import run
from harness.metrics import sqnr_db
from support import NETWORK_ROUNDING, assert_close, random_parameter


@pytest.fixture(autouse=True)
def numpy_mode():
    mx.npx.set_np()
    yield
    mx.npx.reset_np()


def sequence_of(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def pictures():
    net = sequence_of(
        nn.HybridLambda(lambda f, x: x * 255),
        transforms.ToTensor(),
        transforms.Normalize((0.4, 0.5, 0.6), 0.8),
        nn.Conv2D(8, 3, padding=1, activation="relu"),
        nn.BatchNorm(),
        nn.MaxPool2D(),
        nn.Conv2DTranspose(6, 2, strides=2),
        nn.LeakyReLU(0.1),
        nn.HybridLambda(lambda f, x: f.npx.relu(x) + f.npx.sigmoid(x)),
        nn.AvgPool2D(3, ceil_mode=True),
        nn.PReLU(),
        nn.Flatten(),
        nn.Dropout(0.5),
        nn.Dense(5),
        nn.HybridLambda(lambda f, x: f.npx.log_softmax(x)),
    )
    return net, [(2, 8, 9, 3)]


class Words(HybridBlock):
    def __init__(self):
        super().__init__()
        self.embed = sequence_of(nn.Embedding(20, 6), nn.LayerNorm(), nn.GELU())
        self.gru = rnn.GRU(7, layout="NTC", input_size=6)

    def hybrid_forward(self, f, words, state):
        x, _ = self.gru(self.embed(f.np.abs(words) * 4), [state])
        return f.npx.batch_dot(f.npx.softmax(f.npx.batch_dot(x, x, transpose_b=True)), x)


def words():
    return Words(), [(2, 5), (1, 2, 7)]


def export(build, prefix):
    """Returns the symbol file, a feed, and Gluon's result for it."""
    rng = np.random.default_rng(0)
    net, shapes = build()
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    inputs = [mx.np.array(x) for x in arrays]
    net.initialize()
    net(*inputs)
    for name, parameter in net.collect_params().items():
        parameter.set_data(mx.np.array(random_parameter(rng, name, parameter.shape)))
    net.hybridize()
    result = net(*inputs).asnumpy()
    net.export(str(prefix))
    names = ["data"] if len(arrays) == 1 else ["data0", "data1"]
    return prefix.with_name("net-symbol.json"), dict(zip(names, arrays, strict=True)), result


def with_numpy_names(symbol_file):
    """MXNet writes an operator's first name, but reads the others too."""
    known = mx.operator.get_all_registered_operators()
    symbol = json.loads(symbol_file.read_text())
    for node in symbol["nodes"]:
        name = "_npx_" + re.sub("(?<=[a-z])(?=[A-Z])", "_", node["op"]).lower()
        name = name.replace("re_lu", "relu").replace("flatten", "batch_flatten")
        node["op"] = name if name in known else node["op"]
    symbol_file.write_text(json.dumps(symbol))


def with_npz_parameters(symbol_file):
    """As MXNet 2 writes them."""
    params_file = symbol_file.with_name("net-0000.params")
    arrays = {name: x.asnumpy() for name, x in mx.npx.load(str(params_file)).items()}
    with params_file.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.parametrize("change", [None, with_numpy_names, with_npz_parameters])
@pytest.mark.parametrize("build", [pictures, words])
def test_export_equals_gluon(requant, tmp_path, build, change):
    symbol_file, feed, expected = export(build, tmp_path / "net")
    if change:
        change(symbol_file)

    (output,) = run(requant, symbol_file, feed=feed).values()

    assert ("_npx_fully_connected" in symbol_file.read_text()) == (
        (build, change) == (pictures, with_numpy_names)
    )
    assert_close(output, expected, NETWORK_ROUNDING)


@pytest.mark.parametrize("build", [pictures, words])
def test_export_quantizes(requant, tmp_path, build):
    symbol_file, feed, expected = export(build, tmp_path / "net")
    (tmp_path / "feeds").mkdir()
    np.savez(tmp_path / "feeds/0.npz", **feed)
    int8 = tmp_path / "int8-symbol.json"

    requant("quantize", symbol_file, "--calib", tmp_path / "feeds", "-o", int8)

    (output,) = run(requant, int8, feed=feed).values()
    assert requant.json("inspect", int8)["float_layers"] == []
    assert sqnr_db(expected, output) > 25


@pytest.mark.parametrize("log", [False, True])
def test_masked_softmax_of_mxnet_2(requant, tmp_path, log):
    data = np.random.default_rng(0).standard_normal((3, 2, 4), np.float32)
    mask = np.array([[[1, 1, 0, 1]], [[0, 0, 0, 1]], [[0, 0, 0, 0]]], bool)
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "mask")]
    name = "masked_log_softmax" if log else "_npx_masked_softmax"
    attrs = {"temperature": "2", "normalize": "True"}
    nodes.append({"op": name, "name": "s", "attrs": attrs, "inputs": [[0, 0, 0], [1, 0, 0]]})
    symbol = {"nodes": nodes, "arg_nodes": [0, 1], "heads": [[2, 0, 0]]}
    (tmp_path / "s-symbol.json").write_text(json.dumps(symbol))

    (output,) = run(requant, tmp_path / "s-symbol.json", feed={"data": data, "mask": mask}).values()

    weights = np.exp(data / 2) * mask
    expected = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    np.testing.assert_allclose(np.exp(output) if log else output, expected, rtol=1e-5)
