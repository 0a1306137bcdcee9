"""One C program gives the same results linked with MXNet's library and with ours."""

import ctypes
import os
import subprocess
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint, params_beside
from harness.inference import run
from harness.locations import CHECKOUT
from support import NETWORK_ROUNDING, assert_close, seeded

MXNET = Path(mx.__file__).parent
PIXELS = (np.arange(4096) ** 2 % 251).astype(np.float32)  # Those of predict.c.


def pictures(first, count):
    return PIXELS[first * 192 : (first + count) * 192].reshape(count, 3, 8, 8)


@pytest.fixture(scope="module")
def library(requant):
    return requant.path.parents[1] / "lib/librequant_predict.so"


@pytest.fixture(scope="module")
def programs(library, tmp_path_factory):
    """By header and library. The one with MXNet's header and our library is only linked again."""
    folder = tmp_path_factory.mktemp("programs")
    headers = {
        "mxnet": MXNET / "include/mxnet/c_predict_api.h",
        "ours": CHECKOUT / "include/requant/c_predict_api.h",
    }
    libraries = {"mxnet": MXNET / "libmxnet.so", "ours": library}
    built = {}
    for header, linked in [("mxnet", "mxnet"), ("mxnet", "ours"), ("ours", "ours")]:
        program = built[header, linked] = folder / f"{header}_{linked}"
        flags = ["-Wall", "-Werror", "-pthread", "-include", "stdbool.h", "-include", "stdint.h"]
        flags += [f'-DHEADER="{headers[header]}"', f"-Wl,-rpath,{libraries[linked].parent}"]
        source = Path(__file__).with_name("predict.c")
        subprocess.run(["cc", *flags, source, libraries[linked], "-o", program], check=True)
    return built


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    x = mx.sym.cast(mx.sym.var("data"), "float32") / 255
    x = mx.sym.Convolution(x, kernel=(3, 3), num_filter=8, name="conv")
    x = mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name="norm"))
    x = mx.sym.FullyConnected(x, num_hidden=12, name="features")
    x = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=4, name="scores"), name="softmax")
    return seeded(x, {"data": pictures(0, 2)}).save(
        tmp_path_factory.mktemp("model") / "net-symbol.json"
    )


def report(program, symbol_file, *args):
    # MXNet makes several predictors at once only with this engine.
    env = os.environ | {"MXNET_ENGINE_TYPE": "NaiveEngine", "MXNET_SUBGRAPH_BACKEND": "NONE"}
    command = [program, symbol_file, params_beside(symbol_file), *args]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    lines = map(str.split, result.stdout.splitlines())
    return {name: np.array(numbers, np.float32) for name, *numbers in lines}


@pytest.mark.parametrize("header", ["mxnet", "ours"])
def test_program_cannot_tell_the_libraries_apart(programs, model, header):
    expected = report(programs["mxnet", "mxnet"], model)

    actual = report(programs[header, "ours"], model)

    assert list(actual) == list(expected)
    assert expected["gpu_status"].tolist() == [-1, 1]
    for name, numbers in expected.items():
        if name.endswith("_values"):
            assert_close(actual[name], numbers, NETWORK_ROUNDING)
        else:
            assert actual[name].tolist() == numbers.tolist(), name


@pytest.mark.parametrize("target", ["requant", "mxnet"])
def test_program_runs_int8_files(requant, programs, model, tmp_path, target):
    np.save(tmp_path / "calibration.npy", pictures(0, 20))
    int8 = tmp_path / "int8-symbol.json"
    requant(
        "quantize", model, "--calib", tmp_path / "calibration.npy", "--target", target, "-o", int8
    )
    (expected,) = Checkpoint.load(model).run({"data": pictures(0, 5)})

    actual = report(programs["mxnet", "ours"], int8, "whole_model_only")["reshaped_values"]

    (from_command_line,) = run(requant, int8, feed={"data": pictures(0, 5)}).values()
    np.testing.assert_array_equal(actual, from_command_line.ravel())
    np.testing.assert_allclose(actual, expected.ravel(), atol=0.02)


def test_states_that_are_not_given_have_inferred_shapes_and_are_zeros(library, tmp_path):
    symbol = mx.sym.RNN(mx.sym.var("data"), state_size=5, num_layers=1, mode="lstm", name="r")
    zeros = np.zeros((1, 2, 5), np.float32)
    feed = {"data": PIXELS[:24].reshape(3, 2, 4) / 251, "r_state": zeros, "r_state_cell": zeros}
    model = seeded(symbol, feed)
    params = params_beside(model.save(tmp_path / "r-symbol.json")).read_bytes()
    c = ctypes.CDLL(str(library))
    handle, output = ctypes.c_void_p(), np.empty((3, 2, 5), np.float32)
    shapes = (ctypes.c_char_p * 1)(b"data"), (ctypes.c_uint * 2)(0, 3), (ctypes.c_uint * 3)(3, 2, 4)
    files = symbol.tojson().encode(), params, len(params)

    statuses = [
        c.MXPredCreate(*files, 1, 0, 1, *shapes, ctypes.byref(handle)),
        c.MXPredSetInput(handle, b"data", feed["data"].ctypes, 24),
        c.MXPredForward(handle),
        c.MXPredGetOutput(handle, 0, output.ctypes, output.size),
        c.MXPredFree(handle),
    ]

    assert statuses == [0] * 5
    assert_close(output, model.run(feed)[0], NETWORK_ROUNDING)


def predicted(library, model, feed, names, tmp_path):
    """The first output, which has the inputs' shape. `names` are for MXPredCreatePartialOut."""
    params = params_beside(model.save(tmp_path / "x-symbol.json")).read_bytes()
    c = ctypes.CDLL(str(library))
    handle, output = ctypes.c_void_p(), np.empty((2, 3), np.float32)
    files = model.symbol.tojson().encode(), params, len(params)
    shapes = (ctypes.c_char_p * 1)(b"data"), (ctypes.c_uint * 2)(0, 2), (ctypes.c_uint * 2)(2, 3)
    wanted = len(names), (ctypes.c_char_p * len(names))(*names)
    assert c.MXPredCreatePartialOut(*files, 1, 0, 1, *shapes, *wanted, ctypes.byref(handle)) == 0
    for name, x in feed.items():
        assert c.MXPredSetInput(handle, name.encode(), x.ctypes, x.size) == 0
    assert c.MXPredForward(handle) == 0
    assert c.MXPredGetOutput(handle, 0, output.ctypes, output.size) == 0
    c.MXPredFree(handle)
    return output


@pytest.mark.parametrize("names", [[], [b"fc"], [b"fc_output"]])
def test_outputs_are_those_that_mxnet_takes(library, tmp_path, names):
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
    loss = mx.sym.square(mx.sym.tanh(layer, name="fc_output") - mx.sym.var("target"))
    feed = {"data": PIXELS[:6].reshape(2, 3) / 9, "target": PIXELS[6:12].reshape(2, 3) / 99}
    model = seeded(mx.sym.MakeLoss(loss), feed)
    if names:
        del feed["target"]

    expected = predicted(MXNET / "libmxnet.so", model, feed, names, tmp_path)

    assert_close(predicted(library, model, feed, names, tmp_path), expected, NETWORK_ROUNDING)
