"""The examples, which are built with the tests."""

import subprocess

import numpy as np
import pytest

from cli_support import saved, write_model
from demo_model import DEMO_MODEL
from harness.locations import UnavailableError


@pytest.fixture
def built(requant):
    def find(relative):
        path = requant.path.parents[1] / relative
        if not path.exists():
            raise UnavailableError(f"needs {path}, which ./dev test builds")
        return path

    return find


def test_the_library_example_writes_what_the_program_writes(built, int8_model, data, out):
    command = [built("bin/example_quantize"), DEMO_MODEL, data.calibration, out / int8_model.name]
    assert subprocess.check_output(command, text=True) == "scores_output [1,10]\n"
    for name in ("int8-symbol.json", "int8-0000.params"):
        assert (out / name).read_bytes() == int8_model.with_name(name).read_bytes()


def test_a_plugin_adds_an_operator(built, scores, fails, tmp_path):
    model = write_model(tmp_path, ["x"], [("signed_sqrt", "y", ["x"])])
    x = saved(tmp_path / "x.npy", np.array([[4, -9]], np.float32))
    assert "signed_sqrt" in fails("inspect", model)
    plugin = built("lib/libsigned_sqrt.so")
    assert scores(model, "--input", x, "--plugin", plugin).tolist() == [[2, -3]]


def test_a_missing_plugin(fails):
    assert "absent.so" in fails("ops", "--plugin", "absent.so")
