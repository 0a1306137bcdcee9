"""Each command says so if its data is plainly in the wrong layout or scale."""

import numpy as np
import pytest
from PIL import Image

from cli_support import saved
from demo_model import DEMO_MODEL


@pytest.fixture
def x(data):
    return np.load(data.test)[:4]


@pytest.fixture(params=["quantize", "calibrate", "compare", "run"])
def command(request, int8_model, tmp_path):
    """All but the data's path."""
    flags = {
        "quantize": [
            "-o",
            tmp_path / "q-symbol.json",
            "--method",
            "naive",
            "--allow-damage",
            "--calib",
        ],
        "calibrate": ["-o", tmp_path / "statistics.npz", "--calib"],
        "compare": [int8_model, "--allow-damage", "--data"],
        "run": ["-o", tmp_path / "y.npz", "--input"],
    }[request.param]
    return [request.param, DEMO_MODEL, *flags]


def test_levels_up_to_255_get_one_warning(requant, command, x, tmp_path):
    assert "the input" not in requant(*command, saved(tmp_path / "x.npy", x)).stderr
    stderr = requant(*command, saved(tmp_path / "x.npy", (x * 255).round().astype("u1"))).stderr
    assert stderr.count("warning: the input 'data' has values from 0 to 255") == 1
    assert "far smaller" in stderr


def test_pictures_that_were_not_normalized(requant, x, tmp_path):
    Image.fromarray((x[0, 0] * 255).astype("u1")).save(tmp_path / "a.png")
    quantize = ["quantize", DEMO_MODEL, "--calib", tmp_path / "a.png", "-o", tmp_path / "q.onnx"]
    assert any("--mean and --std" in text for text in requant.json(*quantize)["warnings"])
    assert "--mean and --std" not in requant(*quantize, "--std", 255).stderr


def test_an_int8_model_knows_its_range(requant, int8_model, x, tmp_path):
    run = ["run", int8_model, "-o", tmp_path / "y.npz", "--input"]
    assert requant(*run, saved(tmp_path / "x.npy", x)).stderr == ""
    assert "by the range of" in requant(*run, saved(tmp_path / "x.npy", x * 255)).stderr


def test_channels_last(fails, command, x, tmp_path):
    message = fails(*command, saved(tmp_path / "x.npy", x.transpose(0, 2, 3, 1)))
    assert ",1,28,28]. The data seems to be channels-last (NHWC)" in message


def test_no_axis_for_the_channels(fails, command, x, tmp_path):
    assert "x[:, None]" in fails(*command, saved(tmp_path / "x.npy", x[:, 0]))


def test_a_named_input_is_checked_on_loading(fails, x, tmp_path):
    path = saved(tmp_path / "x.npy", x[0, 0])
    message = fails("run", DEMO_MODEL, "--input", f"data={path}", "-o", tmp_path / "y.npz")
    assert "would take data [1,1,28,28]" in message
