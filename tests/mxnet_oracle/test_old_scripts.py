"""requant.mxnet stands in for mxnet.contrib.quantization."""

import inspect
import json
import logging
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib import quantization

from harness.checkpoint import Checkpoint
from harness.metrics import sqnr_db
from networks import DATA, S, conv, dense, network, operators, relu, seeded_network, swirl
from support import random_params
from trained import quantize_in_mxnet, trained

FUNCTIONS = [
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_graph",
    "calib_graph",
    "quantize_net",
    "quantize_net_v2",
]


@pytest.fixture
def ours(package):
    return package.mxnet


def float_layers(model):
    nodes = json.loads(model.symbol.tojson())["nodes"]
    return [node["name"] for node in nodes if node["op"] in ("Convolution", "FullyConnected")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_arguments_are_mxnets(ours, name):
    def defaults(module):
        parameters = inspect.signature(getattr(module, name)).parameters
        return [(key, key == "ctx" or value.default) for key, value in parameters.items()]

    assert defaults(ours) == defaults(quantization)


def test_mxnet_is_imported_only_when_it_is_needed(ours):
    script = f"import sys, {ours.__name__}; sys.exit('mxnet' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("calib_mode", ["none", "naive", "entropy"])
def test_a_trained_model_is_as_close_to_float(ours, tmp_path, calib_mode):
    subject = trained("mnist_lenet_small")
    to_beat = subject.in_mxnet(subject.by_mxnet(tmp_path, calib_mode=calib_mode))

    symbol_file = subject.by_mxnet(tmp_path, ours.quantize_model_mkldnn, calib_mode=calib_mode)

    assert subject.in_mxnet(symbol_file) >= to_beat > 6


def test_a_script_with_modules_and_checkpoints(ours, tmp_path, caplog):
    rng = np.random.default_rng(0)
    samples = rng.uniform(-2, 2, (30, 8, 6, 6)).astype(np.float32)
    features = relu(conv(S.BatchNorm(S.var("image"), name="norm")))
    symbol = S.SoftmaxOutput(dense(features, 5), S.var("truth"), name="prob")
    params = random_params(rng, symbol, {"image": samples, "truth": samples[:, 0, 0, 0]})
    states = {name: params.pop(name) for name in symbol.list_auxiliary_states()}
    batches = mx.io.NDArrayIter({"image": samples}, {"truth": np.zeros(30)}, 8)
    names = {"data_names": ["image"], "label_names": ["truth"]}

    def predict(symbol, arguments, states):
        module = mx.mod.Module(symbol, **names)
        module.bind(batches.provide_data, batches.provide_label, for_training=False)
        module.set_params(arguments, states)
        assert module.output_names == ["prob_output"]
        return module.predict(batches).asnumpy()

    with caplog.at_level(logging.INFO):
        int8 = ours.quantize_model(
            symbol, params, states, **names, ctx=mx.cpu(), calib_data=batches, logger=logging
        )
    mx.model.save_checkpoint(str(tmp_path / "int8"), 0, *int8)

    assert "Quantized 2 layers" in caplog.text
    actual = predict(*mx.model.load_checkpoint(str(tmp_path / "int8"), 0))
    assert 25 < sqnr_db(predict(symbol, params, states), actual) < 60


def test_whole_batches_are_read_up_to_the_limit(ours):
    subject = network("perceptron")
    batches = mx.io.NDArrayIter(subject.calibration, None, 8)
    model = subject.model

    ours.quantize_model(model.symbol, model.params, {}, calib_data=batches, num_calib_examples=9)

    assert len(list(batches)) == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"excluded_sym_names": ["convolution1"]}, ["convolution1"]),
        ({"excluded_sym_names": ["sg_mkldnn_conv_bn_act_0"]}, ["convolution0"]),
        ({"excluded_op_names": ["_sg_mkldnn_conv", "Odd"]}, ["convolution0", "convolution1"]),
    ],
)
@pytest.mark.filterwarnings("ignore:no node was quantized")
def test_exclusions(ours, options, expected):
    subject = network("batch_norm")
    int8 = quantize_in_mxnet(ours.quantize_model, subject.model, subject.calibration, **options)
    assert float_layers(int8) == expected


def test_an_unknown_name_only_warns_as_mxnet_lets_it_pass(ours):
    model = network("perceptron").model
    with pytest.warns(UserWarning, match="cannot exclude .*conv9"):
        ours.quantize_model(
            model.symbol, model.params, {}, excluded_sym_names=["conv9"], calib_mode="none"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calib_mode": "best"}, "calib_mode is 'best'"),
        ({"calib_mode": "naive"}, "needs a DataIter"),
        ({"quantized_dtype": "int4"}, "quantized_dtype"),
        ({"quantize_mode": "all"}, "quantize_mode"),
        ({"quantize_granularity": "row-wise"}, "quantize_granularity"),
        ({"excluded_sym_names": "conv0"}, "must be a list"),
        ({"ctx": mx.gpu()}, "only on the CPU"),
    ],
)
def test_bad_arguments(ours, options, message):
    model = network("perceptron").model
    with pytest.raises(ValueError, match=message):
        ours.quantize_model(model.symbol, model.params, {}, **{"calib_mode": "none", **options})


def assert_near_float(int8, model, feed=None):
    feed = feed or {"data": DATA}
    assert int8.symbol.list_outputs() == model.symbol.list_outputs()
    for expected, actual in zip(model.run(feed), int8.run(feed), strict=True):
        assert 22 < sqnr_db(expected, actual) < 70


def tied_weights(x):
    """An operator that requant lacks reads a layer's weight too."""
    weight = S.var("weight", shape=(8, 8, 3, 3))
    return S.broadcast_add(conv(x, weight=weight), S.linalg.syrk(weight.reshape((1, -1))))


@pytest.mark.parametrize("calib_mode", ["none", "naive"])
@pytest.mark.parametrize(
    ("build", "left", "layers"),
    [
        (lambda x: S.linalg.syrk(dense(relu(conv(x)))), "_linalg_syrk", 2),
        (lambda x: dense(swirl(y := relu(conv(swirl(x)))) + y), "Custom", 2),
        (lambda x: dense(S.cast(S.cast(dense(x), "float64") + 1e9 - 1e9, "float32")), "Cast", 2),
        (tied_weights, "_linalg_syrk", 1),
    ],
)
def test_what_requant_lacks_stays_in_float(ours, build, left, layers, calib_mode):
    model = seeded_network(build)
    int8 = quantize_in_mxnet(ours.quantize_model, model, DATA, calib_mode=calib_mode)
    assert left in operators(int8.symbol)
    assert sum(op.startswith("_sg_mkldnn") for op in operators(int8.symbol)) == layers
    assert_near_float(int8, model)
    if "weight" in model.params:
        assert (int8.params["weight"] == model.params["weight"]).min() == 1


def test_an_iterator_is_read_from_its_start(ours):
    model, batches = seeded_network(dense), mx.io.NDArrayIter(DATA, batch_size=4)
    first, again = (
        ours.quantize_model(model.symbol, model.params, {}, calib_data=batches)[0].tojson()
        for _ in range(2)
    )
    assert first == again


@pytest.mark.parametrize("has_labels", [False, True])
def test_labels_keep_their_path(ours, has_labels):
    scores = dense(S.var("data").reshape((-1, 12)), 5)
    label = S.var("softmax_label").reshape((-1,))
    symbol = S.Group([S.SoftmaxOutput(scores, label), S.MakeLoss(S.pick(scores, label))])
    feed = {"data": DATA, "softmax_label": np.float32(DATA[..., 0] > 0)}
    model = Checkpoint(symbol, random_params(np.random.default_rng(0), symbol, feed))
    batches = mx.io.NDArrayIter(DATA, feed["softmax_label"] if has_labels else None, 8)

    symbol, args, _ = ours.quantize_model(
        symbol, model.params, {}, calib_mode="naive", calib_data=batches
    )

    assert_near_float(Checkpoint(symbol, args), model, feed)


def fused(model):
    return Checkpoint(model.symbol.get_backend_symbol("MKLDNN_QUANTIZE"), model.params)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"excluded_op_names": ["_sg_mkldnn_conv"]},
        {"excluded_op_names": ["_sg_mkldnn_fully_connected"]},
        {"excluded_sym_names": ["sg_mkldnn_conv_act_0"]},
        {"excluded_sym_names": ["activation0"]},
        {"excluded_sym_names": ["convolution1", "fullyconnected0"]},
    ],
    ids=str,
)
def test_a_fused_symbol_has_the_layers_in_int8_that_mxnet_would(ours, options):
    def int8_layers(module):
        int8 = fused(quantize_in_mxnet(module.quantize_model, fused(model), DATA, **options))
        nodes = json.loads(int8.symbol.tojson())["nodes"]
        return int8, {
            inner["name"]
            for node in nodes
            if node.get("attrs", {}).get("quantized", "").lower() == "true"
            for inner in node["subgraphs"][0]["nodes"]
            if inner["op"] in ("Convolution", "FullyConnected")
        }

    model = seeded_network(lambda x: dense(relu(conv(y := relu(conv(x))) + y)))
    int8, layers = int8_layers(ours)
    assert layers == int8_layers(quantization)[1]
    assert 22 < sqnr_db(*model.run({"data": DATA}), *int8.run({"data": DATA})) < 70


def unrolled(x):
    return S.Group(mx.rnn.LSTMCell(16).unroll(8, x.reshape((0, 0, -1)))[0])


def split_along_the_batch(x):
    parts = [conv(part) for part in S.split(x, axis=0, num_outputs=4)]
    return S.SoftmaxOutput(dense(S.concat(*parts, dim=0)), name="softmax")


@pytest.mark.parametrize("calib_mode", ["none", "naive"])
@pytest.mark.parametrize("excluded", [[], ["lstm_t0_h2h", "lstm_t1_h2h"], ["concat0"]], ids=str)
def test_the_graphs_of_mxnets_own_tests(ours, excluded, calib_mode):
    model = seeded_network(split_along_the_batch if "concat0" in excluded else unrolled)
    options = {"calib_mode": calib_mode, "excluded_sym_names": excluded}
    assert_near_float(quantize_in_mxnet(ours.quantize_model, model, DATA, **options), model)


def normalized(x):
    """Two nodes read the data."""
    return dense(relu(S.BatchNorm(conv(x), fix_gamma=False) + conv(x)))


def monitored(model, collector, **options):
    module = mx.mod.Module(model.symbol, label_names=None)
    module.bind([("data", (8, *DATA.shape[1:]))], for_training=False)
    module.set_params(model.arguments(), model.states())
    module._exec_group.execs[0].set_monitor_callback(collector.collect, **options)
    module.predict(mx.io.NDArrayIter(DATA, batch_size=8))


def in_two_steps(ours, model, calib_mode, fill, **options):
    args = model.arguments()
    symbol, _, aux, collector = ours.quantize_graph(
        model.symbol, args, model.states(), calib_mode=calib_mode, **options
    )
    fill(collector)
    symbol, args, aux = ours.calib_graph(symbol, args, aux, collector, calib_mode)
    return Checkpoint(symbol, args | aux)


def input_range(model):
    nodes = json.loads(model.symbol.tojson())["nodes"]
    first = next(node for node in nodes if node["op"] == "_contrib_quantize_v2")
    return float(first["attrs"]["max_calib_range"])


@pytest.mark.parametrize("calib_mode", ["naive", "entropy"])
@pytest.mark.parametrize("prepare", [fused, lambda model: model])
def test_two_steps_give_what_one_gives(ours, prepare, calib_mode):
    model = prepare(seeded_network(normalized))
    options = {"calib_mode": calib_mode, "quantize_mode": "full"}
    expected = quantize_in_mxnet(ours.quantize_model, model, DATA, **options)
    actual = in_two_steps(ours, model, calib_mode, lambda c: monitored(model, c, monitor_all=True))
    np.testing.assert_array_equal(actual.run({"data": DATA}), expected.run({"data": DATA}))


def test_the_first_step_gives_a_model_that_runs(ours):
    model = seeded_network(normalized)
    symbol, args, aux, collector = ours.quantize_graph(
        model.symbol, model.arguments(), model.states(), calib_mode="none"
    )
    assert collector is None
    assert_near_float(Checkpoint(symbol, args | aux), model)


def test_a_range_that_the_script_changes_holds(ours):
    def fill(collector):
        monitored(model, collector, monitor_all=True)
        assert collector.min_max_dict["data"] == (DATA.min(), DATA.max())
        collector.min_max_dict["data"] = (-3, 3)

    model = seeded_network(normalized)
    assert input_range(in_two_steps(ours, model, "naive", fill)) == pytest.approx(3, rel=0.01)


class EveryName:
    def __contains__(self, name):
        return True


@pytest.mark.parametrize("prepare", [fused, lambda model: model])
def test_a_collector_of_the_scripts_own(ours, prepare):
    model = prepare(seeded_network(lambda x: dense(relu(conv(S.BatchNorm(conv(x)))))))
    own = quantization._LayerOutputMinMaxCollector("auto", EveryName())

    int8 = in_two_steps(
        ours,
        model,
        "customize",
        lambda collector: monitored(model, collector, monitor_all=True),
        LayerOutputCollector=own,
    )

    assert_near_float(int8, model)
    # Only fixed ranges make a sample's result the same in any batch.
    np.testing.assert_allclose(
        int8.run({"data": DATA[:1]})[0], int8.run({"data": DATA})[0][:1], atol=1e-5
    )


def test_histograms_of_the_scripts_own(ours):
    model = seeded_network(dense)
    own = quantization._LayerHistogramCollector(255 * 2 + 1, ["data"])
    monitored(model, own, monitor_all=True)
    symbol = ours.quantize_graph(model.symbol, model.params, {})[0]
    symbol, args, _ = ours.calib_graph(symbol, model.params, {}, own, "entropy")
    assert input_range(Checkpoint(symbol, args)) == pytest.approx(DATA.max(), rel=0.05)


def test_the_second_step_refuses_what_the_first_did_not_give(ours):
    model = seeded_network(dense)
    with pytest.raises(ValueError, match="the collector has seen nothing"):
        in_two_steps(ours, model, "naive", lambda collector: None)
    with pytest.raises(ValueError, match="quantize_graph returned"):
        ours.calib_graph(model.symbol, model.params, {}, None)
