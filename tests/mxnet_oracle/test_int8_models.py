"""Quantized models are int8 throughout, a quarter of the size, and as close to float as MXNet's."""

import json

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import params_beside
from harness.metrics import agreement, sqnr_db, top1
from harness.mxnet_int8 import DTYPE, GRANULARITIES

LAYER_OPERATORS = {"Convolution", "FullyConnected"}


def operators(symbol_text):
    return [node["op"] for node in json.loads(symbol_text)["nodes"]]


def test_every_layer_is_int8(requant, trial):
    layers = sum(op in LAYER_OPERATORS for op in operators(trial.checkpoint.symbol.tojson()))
    weights = sum(array.size for array in trial.checkpoint.params.values() if array.ndim > 1)
    symbol_file = trial.by_requant().symbol_file

    saved = operators(symbol_file.read_text())
    assert not LAYER_OPERATORS & set(saved)
    schemes = ("quantized", "row", "int16")
    int8_layers = tuple(f"{x}_{layer}" for x in schemes for layer in ("conv", "fully_connected"))
    assert sum(op.endswith(int8_layers) for op in saved) == layers
    arrays = mx.nd.load(str(params_beside(symbol_file))).values()
    assert (
        sum(array.size for array in arrays if array.dtype == np.int8 and array.ndim > 1) == weights
    )
    for report in (trial.reports["default"], requant.json("inspect", symbol_file)):
        assert (len(report["int8_layers"]), report["float_layers"]) == (layers, [])


def test_parameter_file_is_near_a_quarter(trial):
    size = params_beside(trial.by_requant().symbol_file).stat().st_size

    # Over the quarter come a range and a bias for each channel, and the arrays' names.
    assert 0.24 < size / trial.float_bytes < 0.30


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("default", ["naive", "entropy"]), ("naive", ["naive"]), ("entropy", ["entropy"])],
    ids=["default", "naive", "entropy"],
)
def test_as_close_to_float_as_mxnets_int8(trial, ours, theirs):
    def mxnet_sqnr(method, granularity):
        return sqnr_db(trial.float_scores, trial.by_mxnet(method, granularity))

    # Chosen on naive ranges alone, as MXNet's entropy search takes half a second a tensor.
    granularity = max(GRANULARITIES, key=lambda name: mxnet_sqnr("naive", name))
    to_beat = max(mxnet_sqnr(method, granularity) for method in theirs)
    assert to_beat > 6, "MXNet's int8 model is broken, so beating it would prove nothing"

    actual = sqnr_db(trial.float_scores, trial.by_requant(ours).scores)

    assert actual >= to_beat, f"in dB; MXNet had quantized_dtype={DTYPE}, {granularity}"


def test_compare_reports_what_numpy_finds(requant, trial):
    int8, labels = trial.by_requant(), trial.evaluation.labels
    np.save(trial.folder / "evaluation.npy", trial.evaluation.data)
    flags = ["--data", trial.folder / "evaluation.npy", "--batch", 5]
    if labels is not None:
        np.save(trial.folder / "labels.npy", labels)
        flags += ["--labels", trial.folder / "labels.npy"]
    float_file = trial.checkpoint.save(trial.folder / "float-symbol.json")

    report = requant.json("compare", float_file, int8.symbol_file, *flags)

    (output,) = report["outputs"]
    assert report["samples"] == len(int8.scores)
    assert [output["name"]] == trial.checkpoint.symbol.list_outputs()
    assert output["sqnr_db"] == pytest.approx(sqnr_db(trial.float_scores, int8.scores), abs=0.01)
    largest_error = np.abs(int8.scores - trial.float_scores).max()
    assert output["max_abs_error"] == pytest.approx(largest_error, rel=0.01)
    assert output["agreement"] == pytest.approx(agreement(trial.float_scores, int8.scores))
    if labels is not None:
        assert report["float_accuracy"] == pytest.approx(top1(trial.float_scores, labels))
        assert report["int8_accuracy"] == pytest.approx(top1(int8.scores, labels))


def test_stock_mxnet_refuses_the_quantized_file(trial):
    """Its uint8 has no zero point, so it would misread ours."""
    symbol_file = trial.by_requant().symbol_file

    with pytest.raises(mx.MXNetError, match="Unknown field requant"):
        mx.sym.load(str(symbol_file))
