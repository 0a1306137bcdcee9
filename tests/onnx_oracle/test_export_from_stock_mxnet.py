"""A file with MXNet's fused int8 operators can be saved as ONNX."""

import numpy as np
import pytest

import requant
from demo_model import DEMO_MODEL
from export_support import export
from onnx_support import run, run_onnxruntime


@pytest.mark.filterwarnings("ignore:.*target")
def test_onnxruntime_gives_what_requant_gives(tmp_path):
    feed = {"data": np.random.default_rng(0).uniform(0, 1, (8, 1, 28, 28)).astype(np.float32)}
    model = requant.load(DEMO_MODEL)
    int8 = requant.quantize(model, feed, target="mxnet")
    symbol_file, _ = int8.save(tmp_path / "stock-symbol.json")
    assert "_sg_mkldnn_conv" in symbol_file.read_text()
    loaded = requant.load(symbol_file)

    (actual,) = run_onnxruntime(export(loaded), feed).values()

    (expected,) = run(loaded, feed).values()
    # A code may differ where a value lies on a tie.
    np.testing.assert_allclose(actual, expected, atol=0.02 * np.abs(expected).max())
