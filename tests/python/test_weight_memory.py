"""Loading int8 weights takes little more memory than their size."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import requant
from python_support import run_program
from requant import sym

CHANNELS = 1024
CONV, DENSE = (CHANNELS, CHANNELS, 3, 3), (2500, 9 * CHANNELS)
MEBIBYTES = (np.prod(CONV) + np.prod(DENSE)) / 2**20
DATA = (1, CHANNELS, 5, 5)


def int8_model(weights):
    """A convolution and a dense layer, with as many outputs as their weights have rows."""
    params = {**weights, "low": np.float32([-1]), "high": np.float32([1])}
    ends = {"min_weight": sym.var("low"), "max_weight": sym.var("high")}

    def rounded(x, most):
        codes = sym.contrib.quantize_v2(x, min_calib_range=-most, max_calib_range=most)
        return {"data": codes[0], "min_data": codes[1], "max_data": codes[2]}

    def floats(sums):
        return sym.contrib.dequantize(sums[0], sums[1], sums[2])

    x = sym.contrib.quantized_conv(
        **rounded(sym.var("data", shape=DATA), 1),
        **ends,
        weight=sym.var("conv"),
        kernel=(3, 3),
        num_filter=len(weights["conv"]),
        no_bias=True,
    )
    y = sym.contrib.quantized_fully_connected(
        **rounded(floats(x), 64),
        **ends,
        weight=sym.var("dense"),
        num_hidden=len(weights["dense"]),
        no_bias=True,
    )
    return requant.Model.from_symbols({"y": floats(y)}, params)


def random_weights(conv, dense):
    """Small enough for AVX2 to keep them as bytes."""
    rng = np.random.default_rng(0)
    shapes = {"conv": conv, "dense": dense}
    return {name: rng.integers(-64, 64, shape, np.int8) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def weights():
    return random_weights(CONV, DENSE)


@pytest.fixture(scope="module")
def prefixes(weights, tmp_path_factory):
    """Of a tiny model, which shows what the process needs by itself, and of the large one."""
    folder = tmp_path_factory.mktemp("memory")
    int8_model(random_weights((1, *CONV[1:]), (1, 9))).save(folder / "tiny-symbol.json")
    int8_model(weights).save(folder / "large-symbol.json")
    return folder / "tiny", folder / "large"


PEAK = """
status = dict(line.split(":") for line in open("/proc/self/status"))
print(int(status["VmHWM"].split()[0]) / 1024)
"""
PREDICT = f"""
import ctypes, sys
library = ctypes.CDLL(sys.argv[2])
symbol, params = (open(sys.argv[1] + x, "rb").read() for x in ("-symbol.json", "-0000.params"))
handle, ints = ctypes.c_void_p(), lambda *values: (ctypes.c_uint32 * len(values))(*values)
keys = (ctypes.c_char_p * 1)(b"data")
inputs = 1, keys, ints(0, 4), ints{DATA}
assert library.MXPredCreate(symbol, params, len(params), 1, 0, *inputs, ctypes.byref(handle)) == 0
assert library.MXPredForward(handle) == 0
"""
SESSION = f"""
import sys, numpy, requant
requant.Session.load(sys.argv[1]).run(numpy.zeros({DATA}, "float32"))
"""


def peak_of_program(prefix):
    text = run_program(requant.prefix / "bin/requant", "bench", prefix, "--runs=1", "--json")
    return json.loads(text)["peak_memory_mb"]


def peak_of_predict_library(prefix):
    """Without the caller's own copy of the file."""
    library = requant.prefix / "lib/librequant_predict.so"
    peak = float(run_program(sys.executable, "-c", PREDICT + PEAK, prefix, library))
    return peak - Path(f"{prefix}-0000.params").stat().st_size / 2**20


def peak_of_session(prefix):
    return float(run_program(sys.executable, "-c", SESSION + PEAK, prefix))


@pytest.mark.parametrize("peak_of", [peak_of_program, peak_of_predict_library, peak_of_session])
def test_the_peak_is_near_the_size_of_the_weights(prefixes, peak_of, monkeypatch):
    monkeypatch.setenv("REQUANT_THREADS", "1")
    tiny, large = map(peak_of, prefixes)
    # A second copy of the dense layer alone would make it 1.7.
    assert 0.9 < (large - tiny) / MEBIBYTES < 1.4


def test_weights_that_were_used_up_give_the_result_of_those_that_are_held(weights, prefixes):
    x = np.random.default_rng(1).uniform(-1, 1, DATA).astype(np.float32)
    held = requant.load(prefixes[1])
    sessions = requant.Session.load(prefixes[1]), requant.Session(held), requant.Session(held)
    results = [session.run(x)["y"] for session in sessions]
    assert all(np.array_equal(result, results[0]) for result in results)

    windows = np.lib.stride_tricks.sliding_window_view(x[0], (3, 3), (1, 2))
    hidden = np.tensordot(weights["conv"].astype(np.float32), windows, ((1, 2, 3), (0, 3, 4))) / 127
    expected = weights["dense"].astype(np.float32) @ np.clip(hidden, -64, 64).ravel() / 127
    assert np.abs(results[0][0] - expected).max() < 0.05 * expected.std()
