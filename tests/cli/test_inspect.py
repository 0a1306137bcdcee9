import json
import os
import shutil
import subprocess

from cli_support import write_model
from demo_model import DEMO_LAYERS, DEMO_MODEL


def test_a_float_model(requant):
    report = requant.json("inspect", DEMO_MODEL)
    assert [(x["name"], x["shape"]) for x in report["inputs"]] == [("data", [None, 1, 28, 28])]
    assert report["outputs"] == [{"name": "scores_output", "shape": [None, 10], "dtype": "float32"}]
    assert report["operators"]["Convolution"] == 4
    assert (report["int8_layers"], report["float_layers"]) == ([], DEMO_LAYERS)
    convolutions, norms, dense = 9 * (32 + 32 * 64 + 2 * 64 * 64), 4 * (32 + 3 * 64), 3137 * 10
    assert report["parameter_bytes"] == 4 * (convolutions + norms + dense)
    assert report["has_parameters"] is True


def test_an_int8_model_keeps_the_promise(requant, int8_model):
    text = requant("inspect", int8_model).stdout
    assert "5 in int8, 0 in float" in text
    assert "the same integers on every CPU" in text


def test_a_symbol_without_parameters(requant, tmp_path):
    lone = shutil.copy(DEMO_MODEL, tmp_path)
    assert "missing" in requant("inspect", lone).stdout
    report = requant.json("inspect", lone, "--shape", "5,1,28,28")
    assert report["has_parameters"] is False
    assert report["outputs"][0]["shape"] == [5, 10]


def test_what_is_unknown_is_null(requant, tmp_path):
    report = requant.json("inspect", write_model(tmp_path, ["x"], [("relu", "y", ["x"])]))
    assert report["inputs"] == [{"name": "x", "shape": None, "dtype": None}]
    assert report["outputs"][0]["shape"] is None


def test_json_replaces_bytes_that_are_not_utf8(requant, out):
    path = os.fsencode(out) + b"/caf\xe9-symbol.json"
    command = [requant.path, "convert", DEMO_MODEL, "-o", path, "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["files"][0].endswith("caf\ufffd-symbol.json")
