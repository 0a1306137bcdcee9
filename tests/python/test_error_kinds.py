"""What a program can tell from an error without reading its text."""

import json
import pickle

import numpy as np
import pytest
from onnx import TensorProto, helper, save

import requant
from demo_model import DEMO_MODEL, copy_demo_model
from requant import sym

PICTURES = np.zeros((2, 1, 28, 28), np.float32)


def demo():
    return requant.load(DEMO_MODEL)


def write_onnx(name, op, **attributes):
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 1, 4, 4]) for n in "xy")
    node = helper.make_node(op, ["x"], ["y"], **attributes)
    save(helper.make_model(helper.make_graph([node], "g", [x], [y])), name)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cut", "alone", "unknown"):
        copy_demo_model(tmp_path, name)
    [params] = tmp_path.glob("cut-*.params")
    params.write_bytes(params.read_bytes()[:1000])
    next(tmp_path.glob("alone-*.params")).unlink()
    symbol = json.loads((tmp_path / "unknown-symbol.json").read_text())
    symbol["nodes"][-1]["op"] = "Unheard"
    (tmp_path / "unknown-symbol.json").write_text(json.dumps(symbol))
    for name in ("text-symbol.json", "text.onnx", "text.npy"):
        (tmp_path / name).write_text("no model")
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/cut.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    np.savez(tmp_path / "other.npz", a=PICTURES, b=PICTURES)
    write_onnx("unknown.onnx", "Unheard")
    write_onnx("attribute.onnx", "Relu", unheard=1)


CASES = {
    "file_access": {
        "no symbol": lambda: requant.load("absent"),
        "no onnx": lambda: requant.load("absent.onnx"),
        "no params": lambda: requant.load("alone"),
        "no data": lambda: requant.calibrate(demo(), "absent.npy"),
        "no statistics": lambda: requant.Calibration.load("absent.npz"),
        "no plugin": lambda: requant.load_plugin("absent.so"),
        "no folder": lambda: demo().save("absent/x-symbol.json"),
    },
    "invalid_file": {
        "symbol": lambda: requant.load("text"),
        "onnx": lambda: requant.load("text.onnx"),
        "params": lambda: requant.load("cut"),
        "array": lambda: requant.calibrate(demo(), "text.npy"),
        "picture": lambda: requant.calibrate(demo(), "pictures"),
        "statistics": lambda: requant.Calibration.load("other.npz"),
        "plugin": lambda: requant.load_plugin("text.npy"),
    },
    "unsupported": {
        "operator": lambda: requant.load("unknown"),
        "onnx operator": lambda: requant.load("unknown.onnx"),
        "onnx attribute": lambda: requant.load("attribute.onnx"),
        "export": lambda: requant.Model.from_symbols(sym.SwapAxis(sym.var("x"), dim2=1)).save(
            "x.onnx"
        ),
    },
    "invalid_input": {
        "name": lambda: requant.Session(demo()).run({"other": PICTURES}),
        "rank": lambda: requant.Session(demo()).run(PICTURES[0]),
        "channels": lambda: requant.Session(demo()).run(PICTURES.repeat(3, axis=1)),
        "calibration": lambda: requant.quantize(demo(), PICTURES.repeat(3, axis=1)),
        "archive": lambda: requant.calibrate(demo(), "other.npz"),
        "labels": lambda: requant.compare(demo(), demo(), PICTURES, labels=[1, 2, 3]),
    },
    "invalid_option": {
        "shape's name": lambda: requant.load(DEMO_MODEL, shapes={"other": (1, 2)}),
        "shape": lambda: requant.load(DEMO_MODEL, shapes={"data": (1, 3, 28, 28)}),
        "extent": lambda: requant.load(DEMO_MODEL, shapes={"data": (-5, 1)}),
        "output": lambda: requant.load(DEMO_MODEL, outputs="other"),
        "ending": lambda: demo().save("x.tflite"),
        "threads": lambda: requant.Session(demo(), threads=-1),
        "method": lambda: requant.quantize(demo(), PICTURES, method="best"),
        "exclusion": lambda: requant.quantize(demo(), PICTURES, exclude=["other"]),
        "batch": lambda: requant.calibrate(demo(), PICTURES, batch_size=0),
    },
}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("kind", "case"), [(k, case) for k in CASES for case in CASES[k]])
def test_an_error_has_its_kind_also_in_another_process(kind, case):
    with pytest.raises(requant.Error) as caught:
        CASES[kind][case]()
    assert pickle.loads(pickle.dumps(caught.value)).kind == kind, caught.value
