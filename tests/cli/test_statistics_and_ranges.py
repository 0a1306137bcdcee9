"""Statistics and ranges as files, and goals."""

import json

import numpy as np
import pytest

from harness.locations import CHECKOUT

MODEL = CHECKOUT / "examples/fashion_mnist/fashion-symbol.json"


@pytest.fixture
def quantize(requant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = np.random.default_rng(0).random((24, 1, 28, 28), np.float32) ** 2
    for name, part in {"all": data, "a": data[:10], "b": data[10:]}.items():
        np.save(f"{name}.npy", part)
    np.save("labels.npy", np.zeros(24, np.int64))
    return lambda *flags, **options: requant(
        "quantize", MODEL, "-o", "q-symbol.json", *flags, **options
    )


def ranges_in(path):
    return json.loads(path.read_text())["ranges"]


@pytest.mark.parametrize("method", ["naive", "entropy", "mse"])
def test_merged_statistics_give_the_ranges_of_all_the_data(requant, quantize, tmp_path, method):
    for part in "ab":
        requant("calibrate", MODEL, "--calib", f"{part}.npy", "-o", f"{part}.npz")
    assert (
        requant.json("calibrate", MODEL, "--stats", "b.npz", "a.npz", "-o", "both.npz")["samples"]
        == 24
    )
    quantize("--calib", "all.npy", "--method", method, "--save-ranges", "direct.json")
    quantize("--stats", "both.npz", "--method", method, "--save-ranges", "merged.json")
    quantize(
        "--stats", "a.npz", "--calib", "b.npy", "--method", method, "--save-ranges", "mixed.json"
    )
    direct, merged, mixed = (
        ranges_in(tmp_path / f"{name}.json") for name in ("direct", "merged", "mixed")
    )
    assert len(direct) > 4
    assert direct == merged == mixed


def test_statistics_of_another_model_are_refused(requant, quantize):
    layer = requant.json("inspect", MODEL)["float_layers"][0]
    requant("calibrate", MODEL, "--output", layer, "--calib", "a.npy", "-o", "other.npz")
    assert "of another model" in quantize("--stats", "other.npz", check=False).stderr
    merged = requant("calibrate", MODEL, "--stats", "other.npz", "-o", "merged.npz", check=False)
    assert merged.returncode == 1
    assert "of another model" in merged.stderr


def test_a_bad_folder_is_named_before_any_work(requant, quantize, tmp_path):
    for done in [
        quantize("--calib", "missing.npy", "--save-ranges", "no/ranges.json", check=False),
        requant("calibrate", MODEL, "--calib", "missing.npy", "-o", "no/a.npz", check=False),
    ]:
        assert done.returncode == 1
        assert "no/" in done.stderr
        assert "missing.npy" not in done.stderr
    assert not (tmp_path / "q-symbol.json").exists()


def test_damaged_and_later_statistics_are_refused(requant, quantize):
    requant("calibrate", MODEL, "--calib", "a.npy", "-o", "a.npz")
    arrays = dict(np.load("a.npz"))
    for change, cause in [
        ({"integers": arrays["integers"][:-9]}, "is damaged"),
        ({"integers": np.int64([0, 1, 1 << 60])}, "is damaged"),
        ({"requant_statistics": np.int64([4])}, "format version 4"),
    ]:
        np.savez("bad.npz", **(arrays | change))
        done = quantize("--stats", "bad.npz", check=False)
        assert done.returncode == 1
        assert "bad.npz" in done.stderr
        assert cause in done.stderr


def test_no_input_is_overwritten(requant, quantize):
    for done in [
        requant("calibrate", MODEL, "--calib", "a.npy", "-o", "a.npy", check=False),
        quantize("--calib", "a.npy", "--save-ranges", "a.npy", check=False),
    ]:
        assert done.returncode == 2
    assert len(np.load("a.npy")) == 10


def test_a_given_range_overrides_the_chosen_one(quantize, tmp_path):
    text = '\ufeff{"requant_ranges": 1,\r\n "ranges": {"data": [-2, 3.5]}}\r\n'
    (tmp_path / "own.json").write_text(text, encoding="utf-8")
    quantize("--calib", "all.npy", "--ranges", "own.json")
    nodes = json.loads((tmp_path / "q-symbol.json").read_text())["nodes"]
    attrs = next(node["attrs"] for node in nodes if node["op"] == "_contrib_quantize_v2")
    assert (float(attrs["min_calib_range"]), float(attrs["max_calib_range"])) == (-2, 3.5)


def test_saved_ranges_take_the_place_of_data(requant, quantize, tmp_path):
    quantize("--calib", "all.npy", "--method", "naive", "--save-ranges", "first.json")
    quantize("--ranges", "first.json", "--save-ranges", "second.json")
    assert ranges_in(tmp_path / "first.json") == ranges_in(tmp_path / "second.json")
    assert requant.json("inspect", "q-symbol.json")["batch_dependent_nodes"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data 0 1", "not valid JSON"),
        ("[]", "it lacks"),
        ('{"requant_ranges": 2, "ranges": {}}', "format version 2"),
        ('{"requant_ranges": 1, "ranges": {"data": [1, 0]}}', "the range of 'data'"),
        ('{"requant_ranges": 1, "ranges": {"dada": [0, 1]}}', "no such tensor"),
    ],
)
def test_a_bad_file_of_ranges_is_refused(quantize, tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    done = quantize("--calib", "all.npy", "--ranges", "bad.json", check=False)
    assert done.returncode == 1
    assert cause in done.stderr


def test_a_missed_goal_writes_the_best_model_and_fails(quantize, tmp_path):
    done = quantize(
        "--calib", "all.npy", "--min-sqnr", 200, "--max-trials", 3, "--json", check=False
    )
    goal = json.loads(done.stdout)["goal"]
    assert (done.returncode, goal["is_met"], goal["trials"]) == (1, False, 3)
    assert 20 < goal["sqnr_db"] < 200
    assert "goal was missed" in done.stderr
    assert (tmp_path / "q-symbol.json").exists()


def test_the_drop_in_accuracy_needs_labels(quantize):
    assert "--labels" in quantize("--calib", "all.npy", "--max-drop", 50, check=False).stderr
    done = quantize("--calib", "all.npy", "--labels", "labels.npy", "--max-drop", 50, "--json")
    assert json.loads(done.stdout)["goal"]["is_met"]
