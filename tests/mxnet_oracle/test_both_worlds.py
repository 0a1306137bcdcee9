"""One int8 model serves in requant and in MXNet, whichever of them saved it."""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.locations import CHECKOUT
from harness.metrics import sqnr_db
from networks import DATA, S, conv, dense, network, optimized, relu, seeded_network, swirl

pytestmark = pytest.mark.usefixtures("plugin")

STORED = CHECKOUT / "tests/python/stored"


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.ptp(theirs) > 0
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(ours, theirs)


def served(package, model):
    symbol, args, aux = package.mxnet.load_checkpoint(model)
    return Checkpoint(symbol, args | aux)


@pytest.mark.parametrize("name", ["batch_norm", "attention", "halves"])
@pytest.mark.parametrize("ending", ["-symbol.json", ".onnx"])
def test_the_programs_result_runs_in_mxnet(package, requant, name, ending, tmp_path):
    subject, int8 = network(name), tmp_path / f"int8{ending}"
    np.save(tmp_path / "x.npy", subject.calibration)
    source = subject.model.save(tmp_path / "float-symbol.json")
    requant("quantize", source, "--calib", tmp_path / "x.npy", "--allow-damage", "-o", int8)
    alone = package.Session(package.load(int8))
    fast, block = served(package, int8), package.mxnet.load_block(int8)
    block.hybridize()

    for data in (subject.calibration, subject.calibration[:3]):
        expected = alone.run(data).values()
        assert_same(fast.run({"data": data}), expected)
        outputs = block(mx.nd.array(data))
        assert_same([x.asnumpy() for x in (outputs if name == "halves" else [outputs])], expected)
    again = package.load(fast.save(tmp_path / "served-symbol.json"))
    assert_same(package.Session(again).run(data).values(), expected)


def test_a_module_serves_a_model_with_integer_inputs(package):
    sym, rng = package.sym, np.random.default_rng(0)
    rows = sym.take(sym.var("table"), sym.var("tokens", dtype="int64"))
    weighted = sym.broadcast_mul(rows, sym.var("gain", shape=()))
    scores = sym.FullyConnected(weighted, sym.var("weight"), num_hidden=4, no_bias=True)
    params = {"table": rng.random((9, 40), np.float32), "weight": rng.random((4, 120), np.float32)}
    int8 = package.quantize(package.Model.from_symbols({"scores": scores}, params), method="none")
    tokens = rng.integers(9, size=(5, 3))

    symbol, args, aux = package.mxnet.load_checkpoint(int8)
    module = mx.mod.Module(symbol, ["tokens", "gain"], None)
    gain = mx.io.DataDesc("gain", (1,), layout="C")
    module.bind([("tokens", tokens.shape), gain], for_training=False)
    module.set_params(args, aux)
    module.forward(mx.io.DataBatch([mx.nd.array(tokens), mx.nd.array([2])]))

    assert module.output_names == ["scores_output"]
    expected = package.Session(int8).run({"tokens": tokens, "gain": np.float32(2)})
    assert_same([module.get_outputs()[0].asnumpy()], expected.values())


def test_a_shape_that_depends_on_data_is_refused(package):
    sym = package.sym
    model = package.Model.from_symbols({"kept": sym.boolean_mask(sym.var("x"), sym.var("mask"))})
    with pytest.raises(mx.MXNetError, match="the shape of 'kept' depends on the data"):
        served(package, model).symbol.infer_shape(x=(4, 2), mask=(4,))


def classifier(x):
    return S.SoftmaxOutput(dense(relu(S.BatchNorm(conv(x))), name="scores"), name="softmax")


def test_the_plugins_checkpoint_works_in_every_command(package, requant, tmp_path):
    model = seeded_network(classifier)
    statistics = package.mxnet.calibrate(model.symbol, model.arguments(), model.states(), DATA)
    statistics.save(tmp_path / "statistics.npz")
    fast = optimized(model, calibration=tmp_path / "statistics.npz")
    saved, source = fast.save(tmp_path / "fast-symbol.json"), model.save(tmp_path / "f-symbol.json")
    feed, expected = {"data": DATA}, fast.run({"data": DATA})
    np.save(tmp_path / "x.npy", DATA)

    outputs = run(requant, saved, feed=feed)
    assert list(outputs) == ["softmax_output"]
    assert_same(outputs.values(), expected)
    assert package.load(saved).summary().int8_layers == ["convolution0", "scores"]
    assert "softmax_output" in requant("inspect", saved).stdout
    assert (
        "softmax_output" in requant("compare", source, saved, "--data", tmp_path / "x.npy").stdout
    )
    requant("convert", saved, "-o", tmp_path / "own-symbol.json")
    assert_same(run(requant, tmp_path / "own-symbol.json", feed=feed).values(), expected)
    requant("convert", saved, "-o", tmp_path / "int8.onnx")
    assert sqnr_db(*expected, *run(requant, tmp_path / "int8.onnx", feed=feed).values()) > 40
    [scores] = run(requant, saved, "--output", "scores", feed=feed).values()
    np.testing.assert_allclose(mx.nd.array(scores).softmax().asnumpy(), *expected, atol=1e-6)


def test_several_parts_load_with_the_nodes_between_them(package, tmp_path):
    def build(x):
        first = relu(conv(x))
        middle = conv(S.var("inner"), name="middle").get_backend_symbol("MKLDNN")(inner=first)
        return S.Group([dense(middle + first), first])

    fast = optimized(seeded_network(build), shape_dict={"data": DATA.shape})
    alone = package.Session(package.load(fast.save(tmp_path / "fast-symbol.json"))).run(DATA)
    assert list(alone) == fast.symbol.list_outputs()
    for expected, actual in zip(fast.run({"data": DATA}), alone.values(), strict=True):
        assert sqnr_db(expected, actual) > 50


def test_what_gluon_exports_after_the_plugin_loads(package, tmp_path):
    net, x = mx.gluon.nn.Dense(5), mx.nd.array(DATA)
    net.initialize()
    net.optimize_for(x, backend="requant")
    expected = net(x).asnumpy()
    net.export(str(tmp_path / "fast"))
    assert_same(package.Session(package.load(tmp_path / "fast")).run(DATA).values(), [expected])


def test_a_symbol_of_the_quantized_operators_loads(package, tmp_path):
    codes = S.requant_quantize_v2(S.var("data"), out_type="uint8")
    model = Checkpoint(S.requant_dequantize(*S.requant_quantized_softmax(*codes)), {})
    alone = package.Session(package.load(model.save(tmp_path / "ops-symbol.json")))
    assert_same(alone.run(DATA).values(), model.run({"data": DATA}))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_of_the_plugin_runs(version):
    stored = np.load(STORED / f"plugin_{version}.npz")
    model = Checkpoint.load(STORED / f"plugin_{version}-symbol.json")
    assert_same(model.run({"data": stored["data"]}), [stored["output"]])


def test_a_checkpoint_that_cannot_load_says_why(package, tmp_path):
    one, other = (optimized(seeded_network(build)) for build in (dense, conv))
    saved = one.save(tmp_path / "fast-symbol.json")
    other.save_params(tmp_path / "other.params")
    with pytest.raises(package.Error, match="with its weights is missing"):
        package.load(saved, params=tmp_path / "other.params")
    mx.nd.save(
        str(tmp_path / "swapped.params"), dict(zip(one.params, other.params.values(), strict=True))
    )
    with pytest.raises(package.Error, match="the stored model is not this node's"):
        package.load(saved, params=tmp_path / "swapped.params")
    custom = optimized(seeded_network(lambda x: dense(swirl(x))), shape_dict={"data": DATA.shape})
    with pytest.raises(package.Error, match="unknown operator 'Custom'"):
        package.load(custom.save(tmp_path / "custom-symbol.json"))
