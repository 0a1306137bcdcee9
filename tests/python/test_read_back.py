"""`save` and `quantize` hold the file that they wrote against the model."""

import logging

import numpy as np
import pytest

import requant
from requant import Model, sym


def rounding_error(shape):
    """Its result is the error of a rounding that an ONNX file leaves out."""
    x = sym.var("x", shape=shape, dtype="float32")
    return Model.from_symbols(sym._requant_row_matmul(x, x) - sym._requant_matmul(x, x))


def test_a_file_that_differs_is_an_error(tmp_path):
    model = rounding_error((32, 32))
    model.save(tmp_path / "x-symbol.json")
    with pytest.raises(requant.Error, match=r"x\.onnx was written, but failed its check"):
        model.save(tmp_path / "x.onnx")


def test_a_model_without_shapes_is_run_only_on_given_data(tmp_path, rng, caplog):
    model = rounding_error(None)
    with caplog.at_level(logging.INFO, "requant"):
        model.save(tmp_path / "x-symbol.json")
    assert "not run, since the shapes of the model's inputs are unknown" in caplog.text
    with pytest.raises(requant.Error, match="failed its check"):
        model.save(tmp_path / "x.onnx", data=[rng.normal(size=(32, 32))])


def test_inputs_of_any_size_cost_no_memory(tmp_path, caplog):
    model = Model.from_symbols(sym.relu(sym.var("x", shape=(1 << 20, 1 << 20))))
    with caplog.at_level(logging.INFO, "requant"):
        model.save(tmp_path / "x.onnx")
    assert "too large" in caplog.text


@pytest.mark.parametrize(("target", "name"), [("onnx", "q.onnx"), ("mxnet", "q-symbol.json")])
def test_a_goal_is_judged_on_the_file(model, calib, tmp_path, target, name):
    few, path = calib[:4], tmp_path / name
    options = {"method": "naive", "target": target, "min_sqnr": 200, "max_trials": 1}
    with pytest.raises(requant.GoalMissedError) as missed:
        requant.quantize(model, few, output=path, **options)
    [output] = requant.compare(model, requant.load(path), few).outputs
    assert missed.value.sqnr_db == pytest.approx(output.sqnr_db, abs=1e-6)


def test_a_metric_sees_the_file_last(model, calib, tmp_path):
    seen = []

    def metric(candidate):
        seen.append(requant.Session(candidate).run(calib)["scores_output"])
        return -len(seen) * (len(seen) > 2)

    with pytest.raises(requant.GoalMissedError) as missed:
        requant.quantize(
            model, calib, target="onnx", output=tmp_path / "q.onnx", metric=metric, max_drop=1
        )
    assert missed.value.drop == 3
    written = requant.Session(requant.load(tmp_path / "q.onnx"))
    np.testing.assert_array_equal(seen[-1], written.run(calib)["scores_output"])


def test_a_bad_output_is_refused_before_calibration(model, tmp_path):
    batches = (pytest.fail("it read the data") for _ in range(1))
    with pytest.raises(requant.Error, match="ending"):
        requant.quantize(model, batches, output=tmp_path / "q.txt")
