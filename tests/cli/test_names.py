"""The names of files and of nodes."""

import json

import numpy as np
import pytest

from cli_support import saved, write_model
from model_texts import field, onnx_model, onnx_node

X = np.array([[-1, 2]], np.float32)


def test_endings_may_have_any_case_and_onnx_needs_none(requant, tmp_path, out):
    (tmp_path / "model").write_bytes(onnx_model([onnx_node("Relu", "x")], shape=(1, 2)))

    requant("convert", tmp_path / "model", "-o", out / "X-SYMBOL.JSON")
    requant(
        "run", out / "X-SYMBOL.JSON", "--input", saved(tmp_path / "x.npy", X), "-o", out / "O.NPZ"
    )

    assert (out / "X-0000.params").exists()
    assert np.load(out / "O.NPZ")["y"].tolist() == [[0, 2]]


def test_control_characters_do_not_reach_the_terminal(requant, fails, tmp_path):
    name = "é\x1b[2J\x9b\x7f\r\nverdict"
    model = write_model(tmp_path, [name], [("relu", "y", [name])])
    shown = r"é\x1b[2J\x9b\x7f\x0d\x0averdict"

    assert shown in requant("inspect", model).stdout
    assert shown in fails("inspect", model, "--shape", "other=1")
    text = requant("inspect", model, "--json").stdout
    assert text.replace("\n", "").isprintable()
    assert json.loads(text)["inputs"][0]["name"] == name


@pytest.mark.parametrize(("name", "shown"), [(b"caf\xe9", r"caf\ufffd"), (b"a\x1bb", r"a\u001bb")])
def test_a_name_that_a_symbol_cannot_hold_is_named_before_any_data_is_read(
    fails, tmp_path, out, name, shown
):
    model = tmp_path / "m.onnx"
    model.write_bytes(onnx_model([onnx_node("Relu", "x") + field(3, name)]))

    message = fails(
        "quantize", model, "--calib", tmp_path / "missing.npy", "-o", out / "x-symbol.json"
    )

    assert f'"{shown}" is not UTF-8, or holds a control character' in message
