import shutil

import numpy as np
import pytest

from cli_support import DEMO_MODEL, DEMO_PARAMS


def untimed(result):
    speed = result.pop("speed")
    assert speed["faster"] == (speed["float_ms"] / speed["int8_ms"] >= 1.05)
    return result


def test_the_figures_are_those_of_the_outputs(requant, scores, int8_model, data):
    exact, rounded = (scores(model, "--input", data.test) for model in (DEMO_MODEL, int8_model))
    labels = np.load(data.labels)
    sqnr_db = 10 * np.log10(np.sum(exact**2) / np.sum((exact - rounded) ** 2))

    flags = ["--data", data.test, "--labels", data.labels, "--batch", 64]
    assert untimed(requant.json("compare", DEMO_MODEL, int8_model, *flags)) == {
        "samples": 200,
        "outputs": [
            {
                "name": "scores_output",
                "sqnr_db": pytest.approx(sqnr_db, abs=0.01),
                "max_abs_error": pytest.approx(np.abs(exact - rounded).max(), abs=1e-3),
                "agreement": pytest.approx(np.mean(exact.argmax(1) == rounded.argmax(1))),
                "kind": "classes",
                "mean_cosine": None,
                "worst_cosine": None,
            }
        ],
        "float_accuracy": pytest.approx(np.mean(exact.argmax(1) == labels)),
        "int8_accuracy": pytest.approx(np.mean(rounded.argmax(1) == labels)),
        "damage": [],
    }


def test_accuracy_is_shown_only_with_labels(requant, int8_model, data):
    compare = ["compare", DEMO_MODEL, int8_model, "--data", data.test, "--limit", 20]
    assert "% in int8" in requant(*compare, "--labels", data.labels).stdout
    assert "accuracy" not in requant(*compare).stdout
    assert requant.json(*compare)["int8_accuracy"] is None


def test_a_model_is_identical_to_itself(requant, int8_model, data):
    compare = ["compare", int8_model, int8_model, "--data", data.test, "--limit", 3]
    assert "identical" in requant(*compare).stdout
    [output] = requant.json(*compare)["outputs"]
    assert (output["sqnr_db"], output["max_abs_error"]) == (None, 0)


def test_each_model_has_a_flag_for_its_parameters(requant, int8_model, data, tmp_path):
    lone = [shutil.copy(model, tmp_path) for model in (DEMO_MODEL, int8_model)]
    params = ["--params", DEMO_PARAMS, "--int8-params", int8_model.with_name("int8-0000.params")]
    flags = ["--data", data.test, "--limit", 5]
    expected = untimed(requant.json("compare", DEMO_MODEL, int8_model, *flags))
    assert untimed(requant.json("compare", *lone, *params, *flags)) == expected
