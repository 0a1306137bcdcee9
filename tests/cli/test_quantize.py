import os
import pty
import subprocess

import numpy as np
import pytest

from demo_model import DEMO_LAYERS, DEMO_MODEL, copy_demo_model
from harness.locations import CHECKOUT


@pytest.fixture
def quantize(data, out):
    """The words of a plain call."""
    return ["quantize", DEMO_MODEL, "--calib", data.calibration, "-o", out / "q-symbol.json"]


def test_every_layer_becomes_int8_at_about_a_quarter_of_the_size(requant, quantize, out):
    report = requant.json(*quantize)
    assert len(report["int8_layers"]) == len(DEMO_LAYERS)
    assert report["float_layers"] == []
    assert report["files"] == [str(out / "q-symbol.json"), str(out / "q-0000.params")]
    assert sorted(map(str, out.iterdir())) == sorted(report["files"])
    assert report["bytes_after"] == (out / "q-0000.params").stat().st_size
    assert 0.24 < report["bytes_after"] / report["bytes_before"] < 0.3
    assert report["check"]["outputs"][0]["sqnr_db"] > 25


def test_the_summary_goes_to_stdout_and_a_few_lines_of_progress_to_stderr(requant, quantize):
    result = requant(*quantize)
    for words in ("5 in int8, 0 in float", "KiB", "8 held-out samples", "SQNR"):
        assert words in result.stdout
    assert "calibrating" not in result.stdout
    assert result.stderr.splitlines() == [f"calibrating: batch {n} of 64" for n in (16, 32, 48, 64)]


def test_4_bit_weights(requant, fails, out):
    stored = CHECKOUT / "tests/python/stored/groups_1-symbol.json"
    assert "3 with 4-bit weights, 1 in int8, 0 in float" in requant("inspect", stored).stdout
    words = ["quantize", DEMO_MODEL, "--method", "none", "-o", out / "q-symbol.json"]
    assert requant.json(*words)["int4_layers"] == []
    assert "--weight-bits is 5, but must be 4 or 8" in fails(*words, "--weight-bits", 5)
    refusal = fails(*words, "--weight-bits", 4, "--target", "mxnet")
    assert "Leave out --weight-bits, or choose the target" in refusal


def test_progress_on_a_terminal_is_one_line(requant, quantize):
    screen, terminal = pty.openpty()
    subprocess.run(
        [requant.path, *quantize], stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    shown = b""
    while not shown.endswith(b"\n"):
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert shown.endswith(b"\rcalibrating: batch 64 of 64\r\n")
    assert shown.count(b"\n") == 1


@pytest.mark.parametrize("method", ["auto", "naive", "entropy", "percentile", "mse", "none"])
def test_each_method_stays_close_to_float(requant, quantize, method):
    [output] = requant.json(*quantize, "--method", method)["check"]["outputs"]
    assert output["sqnr_db"] > 15


def test_the_method_none_needs_no_data(requant, out):
    report = requant.json("quantize", DEMO_MODEL, "--method", "none", "-o", out / "q-symbol.json")
    assert report["check"] is None
    assert "depends on the rest of its batch" in requant("inspect", out / "q-symbol.json").stdout


def test_excluded_nodes_and_operators_stay_in_float(requant, quantize, out):
    report = requant.json(
        *quantize, "--exclude", "conv1", "conv2", "--exclude-op", "FullyConnected"
    )
    assert report["float_layers"] == ["conv1", "conv2", "scores"]
    assert "may differ between CPUs" in requant("inspect", out / "q-symbol.json").stdout


def test_exclude_may_stand_before_the_model(requant, quantize):
    assert requant.json("quantize", "--exclude", "conv1", *quantize[1:])["float_layers"] == [
        "conv1"
    ]


@pytest.mark.parametrize(
    ("flags", "batches"),
    [
        (["--limit", "10"], 10),
        (["--batch", "10"], 7),
        (["--shape", "data=16,1,28,28"], 4),
        (["--shape", "data=16,1,28,28", "--batch", "32"], 2),
    ],
)
def test_limit_batch_and_shape_set_the_number_of_batches(requant, quantize, flags, batches):
    assert f"batch {batches} of {batches}\n" in requant(*quantize, *flags).stderr


def test_the_integers_ignore_instruction_set_threads_fusion_and_batch(
    scores, int8_model, data, tmp_path
):
    pictures = np.load(data.test)[:4]
    np.save(tmp_path / "four.npy", pictures)
    np.save(tmp_path / "one.npy", pictures[:1])
    four = [int8_model, "--input", tmp_path / "four.npy"]
    expected = scores(*four, "--threads", 2)
    np.testing.assert_array_equal(scores(*four, "--threads", 1), expected)
    np.testing.assert_array_equal(scores(*four, "--no-fuse"), expected)
    np.testing.assert_array_equal(scores(*four, env={"REQUANT_ISA": "scalar"}), expected)
    np.testing.assert_array_equal(scores(int8_model, "--input", tmp_path / "one.npy"), expected[:1])


@pytest.mark.parametrize("named_by", ["symbol", "prefix", "params"])
def test_the_input_is_never_overwritten(fails, data, tmp_path, named_by):
    symbol, params = copy_demo_model(tmp_path)
    before = symbol.read_bytes(), params.read_bytes()
    model = {
        "symbol": [symbol],
        "prefix": [tmp_path / "fashion"],
        "params": [DEMO_MODEL, "--params", params],
    }[named_by]
    message = fails("quantize", *model, "--calib", data.calibration, "-o", symbol, status=2)
    assert "overwrite" in message
    assert (symbol.read_bytes(), params.read_bytes()) == before
