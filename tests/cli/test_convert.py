import numpy as np

from cli_support import DEMO_MODEL, copy_demo_model


def test_a_converted_model_gives_the_same_outputs(requant, scores, int8_model, data, out):
    copy = out / "copy-symbol.json"
    for model in (DEMO_MODEL, int8_model):
        report = requant.json("convert", model, "-o", copy)
        assert report == {"files": [str(copy), str(out / "copy-0000.params")]}
        expected = scores(model, "--input", data.calibration)
        np.testing.assert_array_equal(scores(copy, "--input", data.calibration), expected)


def test_a_given_shape_is_kept(requant, out):
    requant("convert", DEMO_MODEL, "--shape", "4,1,28,28", "-o", out / "four-symbol.json")
    assert requant.json("inspect", out / "four")["inputs"][0]["shape"] == [4, 1, 28, 28]


def test_the_input_is_never_overwritten(fails, tmp_path):
    symbol, _ = copy_demo_model(tmp_path)
    assert "overwrite" in fails("convert", symbol, "-o", symbol, status=2)
