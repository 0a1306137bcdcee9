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

from harness.metrics import sqnr_db
from networks import S, conv, dense, network, relu
from support import random_params
from trained import quantize_in_mxnet, trained

FUNCTIONS = ["quantize_model", "quantize_model_mkldnn"]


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
