"""Trained models give MXNet's outputs in float, and survive being written again."""

import pytest

from harness.checkpoint import Checkpoint
from harness.inference import predict
from harness.metrics import top1
from harness.models import MODELS
from support import NETWORK_ROUNDING, assert_close


# There are no pictures of CIFAR's classes to try its two models on.
@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith("cifar")])
def test_oracle_recognises_its_pictures(name):
    """Wrong weights or preprocessing would leave both tools agreeing on nonsense."""
    samples = MODELS[name].samples("evaluation", 16)

    assert top1(MODELS[name].checkpoint().predict(samples.data), samples.labels) > 0.5


def test_outputs_equal_mxnets(requant, trial):
    actual = predict(requant, *trial.model.arguments(), samples=trial.evaluation.data)

    assert_close(actual, trial.float_scores, NETWORK_ROUNDING)


def test_mxnet_runs_the_converted_file(requant, trial):
    converted = trial.folder / "converted-symbol.json"
    requant("convert", *trial.model.arguments(), "-o", converted)

    model = Checkpoint.load(converted)

    assert model.symbol.list_outputs() == trial.checkpoint.symbol.list_outputs()
    assert_close(model.predict(trial.evaluation.data[:4]), trial.float_scores[:4], NETWORK_ROUNDING)
