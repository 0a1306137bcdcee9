import numpy as np
import pytest

from cli_support import saved, write_model
from demo_model import DEMO_LAYERS, DEMO_MODEL, copy_demo_model


def test_a_converted_model_gives_the_same_outputs(requant, scores, int8_model, data, out):
    copy = out / "copy-symbol.json"
    for model in (DEMO_MODEL, int8_model):
        report = requant.json("convert", model, "-o", copy)
        assert report["files"] == [str(copy), str(out / "copy-0000.params")]
        assert [output["max_abs_error"] for output in report["check"]["outputs"]] == [0]
        expected = scores(model, "--input", data.calibration)
        np.testing.assert_array_equal(scores(copy, "--input", data.calibration), expected)


def test_a_given_shape_is_kept(requant, out):
    requant("convert", DEMO_MODEL, "--shape", "4,1,28,28", "-o", out / "four-symbol.json")
    assert requant.json("inspect", out / "four")["inputs"][0]["shape"] == [4, 1, 28, 28]


def test_the_input_is_never_overwritten(fails, tmp_path):
    symbol, _ = copy_demo_model(tmp_path)
    assert "overwrite" in fails("convert", symbol, "-o", symbol, status=2)


def test_an_onnx_input_is_never_overwritten(requant, fails, tmp_path):
    path = tmp_path / "x.onnx"
    requant("convert", DEMO_MODEL, "-o", path)
    assert "overwrite" in fails("convert", path, "-o", path, status=2)


def test_an_open_extent_stays_open(requant, out):
    requant("convert", DEMO_MODEL, "--shape", "data=-1,1,28,28", "-o", out / "x.onnx")
    assert requant.json("inspect", out / "x.onnx")["inputs"][0]["shape"] == [None, 1, 28, 28]


def test_the_way_to_onnx_and_back_is_checked(requant, scores, data, out):
    there = requant("convert", DEMO_MODEL, "-o", out / "x.onnx")
    back = requant.json(
        "convert",
        out / "x.onnx",
        "--data",
        data.calibration,
        "--limit",
        5,
        "-o",
        out / "x-symbol.json",
    )

    assert "compared on a random sample" in there.stdout
    assert there.stderr == ""
    assert back["check"]["samples"] == 5
    expected = scores(DEMO_MODEL, "--input", data.calibration)
    np.testing.assert_allclose(scores(out / "x", "--input", data.calibration), expected, atol=1e-4)


def test_only_a_model_for_another_target_is_warned_of(requant, int8_model, data, out):
    quantize = ["quantize", DEMO_MODEL, "--calib", data.calibration, "-o", out / "x.onnx"]
    assert requant.json(*quantize)["warnings"] == []
    assert "may not fuse" in requant(*quantize, "--target", "requant").stderr
    assert "may not fuse" in requant("convert", int8_model, "-o", out / "x.onnx").stderr


def test_a_file_in_mxnets_quantized_form_becomes_onnx(requant, data, out):
    stock = out / "stock-symbol.json"
    requant("quantize", DEMO_MODEL, "--calib", data.calibration, "--target", "mxnet", "-o", stock)
    report = requant.json("convert", stock, "--data", data.calibration, "-o", out / "x.onnx")
    assert report["check"]["outputs"][0]["agreement"] > 0.95
    assert len(requant.json("inspect", out / "x.onnx")["int8_layers"]) == len(DEMO_LAYERS)


def test_a_result_that_cannot_be_checked_says_so(requant, tmp_path, out):
    model = write_model(tmp_path, ["x"], [("negative", "n", ["x"]), ("sqrt", "y", ["n"])])
    convert = ["convert", model, "-o", out / "x-symbol.json"]
    assert "not checked, since the shapes" in requant(*convert).stderr
    report = requant.json(*convert, "--shape", "2,3")
    assert report["check"] is None
    assert "gives NaN" in report["warnings"][0]


def test_a_large_difference_is_a_failure(fails, tmp_path, out):
    """The model's result is the error of a rounding that the file leaves out."""
    calls = [
        ("_requant_row_matmul", "rounded", ["x", "x"]),
        ("_requant_matmul", "exact", ["x", "x"]),
    ]
    model = write_model(tmp_path, ["x"], [*calls, ("_minus", "y", ["rounded", "exact"])])
    message = fails("convert", model, "--shape", "32,32", "-o", out / "x.onnx")
    assert "failed its check" in message
    assert "y_output: SQNR" in message


def test_the_file_is_run_at_other_sizes_where_extents_are_open(requant, data, out):
    def sizes(*command):
        return requant.json(*command, "-o", out / "x.onnx")["sizes_read_back"]

    assert sizes("convert", DEMO_MODEL, "--shape", "4,1,28,28") == 1
    assert sizes("convert", DEMO_MODEL, "--shape", "-1,1,28,28") == 2
    assert sizes("quantize", DEMO_MODEL, "--calib", data.calibration, "--batch", 4) > 2


@pytest.mark.parametrize(("target", "name"), [("onnx", "q.onnx"), ("mxnet", "q-symbol.json")])
def test_quantize_reports_the_error_of_its_file(requant, data, tmp_path, out, target, name):
    few = saved(tmp_path / "few.npy", np.load(data.calibration)[:8])
    flags = ["--calib", few, "--method", "naive", "--target", target, "-o", out / name]

    check = requant.json("quantize", DEMO_MODEL, *flags)["check"]

    measured = requant.json("compare", DEMO_MODEL, out / name, "--data", few)
    assert check["samples"] == 8
    assert check["outputs"][0]["sqnr_db"] == pytest.approx(
        measured["outputs"][0]["sqnr_db"], abs=1e-3
    )


def test_quantize_says_so_if_it_could_not_run_its_file(requant, tmp_path, out):
    model = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    result = requant("quantize", model, "--method", "none", "-o", out / "q-symbol.json")
    assert "not checked, since the shapes of the model's inputs are unknown" in result.stdout


def test_a_batch_of_one_is_tried_where_the_batch_is_not_the_first_axis(requant, tmp_path, out):
    model = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    data = saved(tmp_path / "x.npy", np.ones((1, 2), np.float32))
    flags = ["--shape", "-1,-1", "--data", data, "-o", out / "x.onnx"]
    # [1,2], [1,1], [2,3] and [2,4]
    assert requant.json("convert", model, *flags)["sizes_read_back"] == 4


def test_a_difference_at_another_size_is_a_failure(fails, tmp_path, out):
    """As above, on the row 0, 1, ..., which is rounded without error only while it is short."""
    calls = [
        ("_contrib_arange_like", "row", ["x"]),
        ("transpose", "column", ["row"]),
        ("_requant_row_matmul", "rounded", ["row", "column"]),
        ("_requant_matmul", "exact", ["row", "column"]),
        ("_minus", "y", ["rounded", "exact"]),
    ]
    model = write_model(tmp_path, ["x"], calls)
    data = saved(tmp_path / "x.npy", np.zeros((1, 2), np.float32))
    message = fails("convert", model, "--shape", "1,-1", "--data", data, "-o", out / "x.onnx")
    assert "for a sample of x [1,3], it differs" in message
