"""A bad file or shape gets one message that names it, exit status 1, and no output."""

import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest

from cli_support import saved, write_model, write_params
from demo_model import DEMO_MODEL, copy_demo_model


@pytest.fixture(params=["quantize", "run", "compare", "convert", "inspect", "bench"])
def fails_on_model(request, fails, data, out):
    """Gives a model to each command in turn."""
    flags = {
        "quantize": ["--calib", data.calibration, "-o", out / "q-symbol.json"],
        "run": ["--input", data.calibration, "-o", out / "y.npz"],
        "compare": [DEMO_MODEL, "--data", data.calibration],
        "convert": ["-o", out / "c-symbol.json"],
    }.get(request.param, [])
    yield lambda model, *more: fails(request.param, model, *flags, *more, "--json")
    assert list(out.iterdir()) == []


@pytest.fixture(params=["quantize", "run", "compare"])
def fails_on_data(request, fails, out):
    """Gives an array to each command that reads one."""
    flags = {
        "quantize": ["-o", out / "q-symbol.json", "--calib"],
        "run": ["-o", out / "y.npz", "--input"],
        "compare": [DEMO_MODEL, "--data"],
    }[request.param]
    yield lambda path: fails(request.param, DEMO_MODEL, *flags, path)
    assert list(out.iterdir()) == []


def cut_in_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    return path


def test_a_missing_model(fails_on_model, tmp_path):
    assert "absent-symbol.json" in fails_on_model(tmp_path / "absent-symbol.json")


def test_a_cut_off_symbol(fails_on_model, tmp_path):
    symbol, _ = copy_demo_model(tmp_path)
    assert symbol.name in fails_on_model(cut_in_half(symbol))


def test_cut_off_parameters(fails_on_model, tmp_path):
    symbol, params = copy_demo_model(tmp_path)
    cut_in_half(params)
    assert params.name in fails_on_model(symbol)


def test_missing_parameters(fails, tmp_path):
    assert "params" in fails("bench", shutil.copy(DEMO_MODEL, tmp_path))


def test_the_parameters_of_another_model(fails_on_model, tmp_path):
    symbol, params = copy_demo_model(tmp_path)
    write_params(params, {"dense_weight": np.ones((2, 2))})
    assert "conv1_weight" in fails_on_model(symbol)


def test_parameters_of_another_shape(fails_on_model, tmp_path):
    symbol, _ = copy_demo_model(tmp_path)
    symbol.write_text(symbol.read_text().replace('"num_filter": "32"', '"num_filter": "16"'))
    assert "conv1" in fails_on_model(symbol)


def test_unknown_operators_are_all_listed_at_once(fails_on_model, tmp_path):
    calls = [("Teleport", "a", ["data"]), ("relu", "b", ["a"]), ("Levitate", "c", ["b"])]
    message = fails_on_model(write_model(tmp_path, ["data"], calls))
    assert "Teleport" in message
    assert "Levitate" in message


def test_a_shape_that_the_model_cannot_take(fails_on_model):
    assert ",3,28,28]" in fails_on_model(DEMO_MODEL, "--shape", "data=1,3,28,28")


def test_a_shape_for_an_input_that_the_model_lacks(fails_on_model):
    assert "picture" in fails_on_model(DEMO_MODEL, "--shape", "picture=1,1,28,28")


def test_missing_data(fails_on_data, tmp_path):
    assert "absent.npy" in fails_on_data(tmp_path / "absent.npy")


def test_cut_off_data(fails_on_data, data, tmp_path):
    assert "cut.npy" in fails_on_data(cut_in_half(saved(tmp_path / "cut.npy", np.load(data.test))))


def test_data_of_the_wrong_shape(fails_on_data, tmp_path):
    assert ",28,28,1]" in fails_on_data(saved(tmp_path / "x.npy", np.ones((1, 28, 28, 1), "f4")))


@pytest.mark.parametrize("output", ["absent/q-symbol.json", "absent/q.onnx", "q.bin"])
def test_a_bad_output_path_is_found_before_the_data_is_read(fails, out, output):
    message = fails("quantize", DEMO_MODEL, "--calib", "unread.npy", "-o", out / output)
    assert output.split("/")[0] in message
    assert list(out.iterdir()) == []


@pytest.mark.parametrize(
    "command",
    [
        "quantize ABSENT --calib unread.npy -o q.onnx --save-ranges nowhere/x.json",
        "quantize ABSENT --calib unread.npy -o q.onnx --report nowhere/x.html",
        "calibrate ABSENT --calib unread.npy -o nowhere/x.npz",
        "compare ABSENT ABSENT --data unread.npy --report nowhere/x.html",
        "convert ABSENT -o nowhere/x.onnx",
        "run ABSENT --input unread.npy -o nowhere/x.npz",
    ],
)
def test_each_output_is_tried_before_anything_is_read(requant, out, command):
    result = requant(*command.split(), check=False, cwd=out)
    assert result.returncode == 1
    assert command.split()[-1] + ": cannot write it" in result.stderr
    assert list(out.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("q-symbol.json", "written twice"),
        ("q-0000.params", "written twice"),
        ("fashion-symbol.json", "is an input"),
        ("fashion-0000.params", "is an input"),
    ],
)
def test_ranges_never_replace_a_model(fails, data, out, name, cause):
    files = {path: path.read_bytes() for path in copy_demo_model(out)}
    flags = ["--calib", data.calibration, "-o", out / "q-symbol.json", "--save-ranges", out / name]
    assert cause in fails("quantize", out / "fashion", *flags, status=2)
    assert {path: path.read_bytes() for path in out.iterdir()} == files


def limit_file_size():
    """Makes a write fail midway, as a full disk does. A symbol fits; parameters do not."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))


@pytest.mark.parametrize("command", ["convert", "run"])
def test_a_failed_write_leaves_the_old_files_and_nothing_else(requant, tmp_path, out, command):
    old = {out / name: "old" for name in ("x-symbol.json", "x-0000.params", "x.npz")}
    for path, text in old.items():
        path.write_text(text)
    large = saved(tmp_path / "large.npy", np.random.default_rng(0).random(100_000, "f4"))
    relu = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    args = {
        "convert": [DEMO_MODEL, "-o", out / "x-symbol.json"],
        "run": [relu, "--input", large, "-o", out / "x.npz"],
    }[command]
    result = subprocess.run(
        [requant.path, command, *args], preexec_fn=limit_file_size, capture_output=True, check=False
    )
    assert result.returncode == 1, result.stderr
    assert {path: path.read_text() for path in out.iterdir()} == old


def test_a_result_that_cannot_be_printed_is_a_failure(requant):
    with open("/dev/full", "w") as full:
        result = subprocess.run([requant.path, "ops"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"cannot write" in result.stderr
