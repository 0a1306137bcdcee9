"""Where a graph ends: at its predictions if it was saved for training, or at --output."""

import json

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from support import OPERATOR_ROUNDING, assert_close, random_params

DATA, LABEL, TARGET = mx.sym.var("data"), mx.sym.var("label"), mx.sym.var("target")
HIDDEN = mx.sym.relu(mx.sym.FullyConnected(DATA, num_hidden=8, name="hidden"), name="relu")
SCORES = mx.sym.FullyConnected(HIDDEN, num_hidden=6, name="scores")
OFFSETS = mx.sym.FullyConnected(HIDDEN, num_hidden=6, name="offsets")
CLASSES = mx.sym.SoftmaxOutput(SCORES, LABEL, name="classes")
SHARES = mx.sym.BlockGrad(mx.sym.softmax(SCORES), name="shares")
STEPS = mx.sym.reshape(SCORES, (-1, 1, 6), name="steps")
NORMALIZED = mx.sym.BatchNorm(SCORES, name="normalized")
FEED = {"data": np.random.default_rng(0).standard_normal((4, 6), np.float32)}


def squared_error(prediction, truth):
    return mx.sym.MakeLoss(mx.sym.square(prediction - truth))


# The heads of a training graph, and those that are left of it.
TRAINING_GRAPHS = {
    "cross entropy": ([mx.sym.softmax_cross_entropy(SCORES, LABEL)], [SCORES]),
    "ctc alone": ([mx.sym.MakeLoss(mx.sym.CTCLoss(STEPS, LABEL))], [STEPS]),
    "ctc beside a prediction": ([mx.sym.MakeLoss(mx.sym.CTCLoss(STEPS, LABEL)), SHARES], [SHARES]),
    "a loss written out": ([squared_error(NORMALIZED, TARGET)], [NORMALIZED]),
    "autoencoder": ([mx.sym.LinearRegressionOutput(SCORES, DATA, name="copy")], None),
    "a weighted loss": (
        [mx.sym.MakeLoss(mx.sym.var("weights") * mx.sym.smooth_l1(SCORES - TARGET, 1))],
        [SCORES],
    ),
    "a picked loss": ([mx.sym.MakeLoss(-mx.sym.pick(SCORES, TARGET))], [SCORES]),
    "a metric": ([CLASSES, mx.sym.BlockGrad(mx.sym.argmax(SCORES, 1) == LABEL)], [CLASSES]),
    "two tasks": ([squared_error(OFFSETS, TARGET), CLASSES], [CLASSES, OFFSETS]),
    "a branch of labels": ([CLASSES, mx.sym.BlockGrad(mx.sym.one_hot(LABEL, 6))], [CLASSES]),
}


def seeded(symbol):
    return Checkpoint(symbol, random_params(np.random.default_rng(1), symbol, FEED))


def assert_gives(requant, model, *args):
    outputs = run(requant, *args, feed=FEED)

    assert list(outputs) == model.symbol.list_outputs()
    for actual, expected in zip(outputs.values(), model.run(FEED), strict=True):
        assert_close(actual, expected, OPERATOR_ROUNDING)


@pytest.mark.parametrize("name", TRAINING_GRAPHS)
def test_training_graph_ends_at_its_predictions(requant, tmp_path, name):
    heads, predictions = TRAINING_GRAPHS[name]
    model = seeded(mx.sym.Group(predictions or heads))
    file = Checkpoint(mx.sym.Group(heads), model.params).save(tmp_path / "x-symbol.json")

    assert_gives(requant, model, file)


MASK, PREVIOUS = mx.sym.var("mask"), mx.sym.var("prev_label")
WITH_A_SECOND_INPUT = {
    "masked": mx.sym.MakeLoss(SCORES * MASK),
    "masked and summed": mx.sym.MakeLoss(mx.sym.sum(mx.sym.relu(SCORES - MASK), 1)),
    "shifted": mx.sym.MakeLoss(SCORES + PREVIOUS),
    "under SoftmaxOutput": mx.sym.SoftmaxOutput(SCORES + PREVIOUS, LABEL),
    "beside SoftmaxOutput": mx.sym.Group([CLASSES, mx.sym.tanh(OFFSETS + PREVIOUS)]),
}


@pytest.mark.parametrize("name", WITH_A_SECOND_INPUT)
def test_an_input_that_is_compared_with_nothing_stays(requant, tmp_path, name):
    symbol = WITH_A_SECOND_INPUT[name]
    (second,) = {"mask", "prev_label"} & set(symbol.list_arguments())
    feed = FEED | {second: np.random.default_rng(2).standard_normal((4, 6), np.float32)}
    model = Checkpoint(symbol, random_params(np.random.default_rng(1), symbol, feed))
    file = model.save(tmp_path / "x-symbol.json")

    outputs = run(requant, file, feed=feed)

    assert {x["name"] for x in requant.json("inspect", file)["inputs"]} == set(feed)
    for actual, expected in zip(outputs.values(), model.run(feed), strict=True):
        assert_close(actual, expected, OPERATOR_ROUNDING)


@pytest.fixture
def classifier(tmp_path):
    return seeded(CLASSES).save(tmp_path / "x-symbol.json")


def test_output_takes_tensors_and_nodes_ahead_of_an_unknown_operator(requant, classifier):
    graph = json.loads(classifier.read_text())
    graph["nodes"][-1]["op"] = "Foreign"
    classifier.write_text(json.dumps(graph))
    model = Checkpoint(mx.sym.Group([SCORES, HIDDEN]), seeded(CLASSES).params)

    assert "'Foreign'" in requant("inspect", classifier, check=False).stderr
    assert_gives(requant, model, classifier, "--output", "scores_output", "--output", "relu")


def test_output_is_also_the_long_form_of_o(requant, classifier, tmp_path):
    cut = tmp_path / "cut-symbol.json"

    requant("convert", classifier, "--output", cut, "--output", "relu")

    assert mx.sym.load(str(cut)).list_outputs() == ["relu_output"]


def test_a_near_miss_is_suggested(requant, classifier):
    result = requant("inspect", classifier, "--output", "scorse_output", check=False)

    assert result.returncode == 1
    assert "nearest names are 'scores_output'" in result.stderr


@pytest.mark.parametrize("name", ["int8-symbol.json", "int8.onnx"])
def test_a_cut_inside_a_quantized_model_is_refused_where_channels_were_scaled(
    requant, tmp_path, name
):
    model = seeded(CLASSES)
    model.params["hidden_weight"] *= mx.nd.array(np.geomspace(0.05, 1, 8)[:, None])
    feed = {"data": np.random.default_rng(0).standard_normal((64, 6), np.float32)}
    np.save(tmp_path / "data.npy", feed["data"])
    quantize = [
        "quantize",
        model.save(tmp_path / "x-symbol.json"),
        "--calib",
        tmp_path / "data.npy",
        "-o",
        tmp_path / name,
    ]
    (expected,) = Checkpoint(HIDDEN.get_children(), model.params).run(feed)

    requant(*quantize)
    refusal = requant("inspect", tmp_path / name, "--output", "hidden", check=False)
    requant(*quantize, "--method", "naive")
    (actual,) = run(requant, tmp_path / name, "--output", "hidden", feed=feed).values()

    assert "quantizing has scaled the channels" in refusal.stderr
    assert actual.dtype == np.float32
    assert sqnr_db(expected, actual) > 30


@pytest.mark.parametrize("name", ["data", "pictures"])
def test_a_checkpoint_that_also_holds_its_data_still_takes_data(requant, tmp_path, name):
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var(name), num_hidden=3), LABEL)
    feed = {name: FEED["data"]}
    model = Checkpoint(symbol, random_params(np.random.default_rng(1), symbol, feed))
    held = model.params | {name: mx.nd.zeros((2, 6)), "label": mx.nd.zeros(2)}
    file = Checkpoint(symbol, held).save(tmp_path / "x-symbol.json")

    (actual,) = run(requant, file, feed=feed).values()

    assert [x["name"] for x in requant.json("inspect", file)["inputs"]] == [name]
    assert_close(actual, model.run(feed)[0], OPERATOR_ROUNDING)
