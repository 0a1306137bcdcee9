import json
import shlex
import shutil

import numpy as np
import pytest

from cli_support import saved, write_model
from demo_model import DEMO_MODEL, DEMO_PARAMS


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
                "kl_divergence": None,
            }
        ],
        "float_accuracy": pytest.approx(np.mean(exact.argmax(1) == labels)),
        "int8_accuracy": pytest.approx(np.mean(rounded.argmax(1) == labels)),
        "verdict": "no damage found",
        "damage": [],
        "doubts": [],
        "nodes_at_fault": [],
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


def test_both_commands_give_a_verdict_and_a_report(requant, data, out):
    int8, page = out / "int8-symbol.json", out / "report.html"
    quantize = ["quantize", DEMO_MODEL, "--calib", data.calibration, "-o", int8]
    for command in (quantize, ["compare", DEMO_MODEL, int8, "--data", data.test, "--limit", 16]):
        text = requant(*command, "--report", page).stdout
        assert "no damage found" in text
        assert "ms against" in text
        assert "<h1>int8-symbol.json against fashion-symbol.json</h1>" in page.read_text()
        page.unlink()


def test_few_samples_give_no_all_clear(requant, data, out):
    quantize = ["quantize", DEMO_MODEL, "--calib", data.calibration, "-o", out / "q-symbol.json"]
    text = requant(*quantize, "--limit", 16).stdout
    assert "too few samples to tell" in text
    assert "no damage found" not in text


def suggested_call(text):
    [command] = [line for line in text.splitlines() if line.startswith("try ")]
    return shlex.split(command)[2:]


def test_damage_is_said_plainly_with_a_remedy(requant, data, out):
    int8 = out / "int8-symbol.json"
    np.save(out / "dark.npy", np.load(data.calibration) / 100)
    calib = ["--calib", out / "dark.npy", "--method", "naive", "--allow-damage"]
    requant("quantize", DEMO_MODEL, *calib, "-o", int8)
    compare = ["compare", DEMO_MODEL, int8, "--data", data.test, "--limit", 64]
    result = requant(*compare, check=False)
    assert result.returncode == 3
    assert "DAMAGED" in result.stdout
    report = requant.json(*compare, "--allow-damage")
    assert "best class" in report["damage"][0]
    assert "conv1" in report["nodes_at_fault"]
    assert "no damage found" in requant(*suggested_call(result.stdout), cwd=out).stdout


def test_a_damaged_model_is_written_and_fails_quantize(requant, out):
    # The second input is far below one step, and all that the layer reads.
    calls = [("FullyConnected", "it's fc", ["x", "w"])]
    attrs = {"it's fc": {"num_hidden": "1", "no_bias": "True"}}
    model = write_model(out, ["x"], calls, attrs=attrs, params={"w": np.array([[0, 1]])})
    calib = saved(out / "x.npy", np.tile([1000, 0.01], (8, 1)))
    quantize = ["quantize", model, "--calib", calib, "--method", "naive", "-o", out / "q.onnx"]
    result = requant(*quantize, "--json", check=False)
    assert result.returncode == 3
    assert json.loads(result.stdout)["check"]["nodes_at_fault"] == ["it's fc"]
    assert (out / "q.onnx").exists()
    text = requant(*quantize, "--allow-damage").stdout
    assert "identical" in requant(*suggested_call(text)).stdout


def test_a_flag_states_the_kind(requant, fails, int8_model, data):
    compare = ["compare", DEMO_MODEL, int8_model, "--data", data.test, "--limit", 4, "--kind"]
    for word, kind in [("values", "values"), ("scores_output=embedding", "embedding")]:
        assert requant.json(*compare, word)["outputs"][0]["kind"] == kind
    assert "'classes'" in fails(*compare, "boxes", status=2)


def test_a_model_for_another_runtime_is_not_timed_in_this_one(requant, data, out):
    flags = ["--calib", data.calibration, "--limit", 8, "--target", "mxnet"]
    flags += ["-o", out / "q-symbol.json", "--report", out / "q.html"]
    assert requant.json("quantize", DEMO_MODEL, *flags)["check"]["speed"] is None
    assert "faster" not in (out / "q.html").read_text().lower()


def test_a_report_that_cannot_be_written_stops_quantize_early(fails, data, out):
    quantize = ["quantize", DEMO_MODEL, "-o", out / "int8-symbol.json", "--report"]
    assert "missing" in fails(*quantize, out / "missing/x.html", "--calib", data.calibration)
    assert "needs samples" in fails(*quantize, out / "x.html", "--method", "none", status=2)
    assert list(out.iterdir()) == []
