"""The operators that scikit-learn's exporter puts around a perceptron."""

import numpy as np
import pytest

import requant
from export_support import check_export
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime
from test_transformers import sqnr


def ml(op_type, inputs, outputs="y", **attributes):
    return node(op_type, inputs, outputs, domain="ai.onnx.ml", **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("count", [1, 3])
def test_scaler(dtype, count):
    scaler = ml("Scaler", "x", offset=[1.5, -2.0, 0.0][:count], scale=[0.5, 3.0, -1.0][:count])
    check(scaler, {"x": (floats(4, 3) * 9).astype(dtype)})


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_array_feature_extractor(shape):
    check(ml("ArrayFeatureExtractor", "x i"), {"x": floats(*shape), "i": np.array([[4], [0], [4]])})


def test_a_perceptron_gives_labels_and_plain_scores():
    units, labels = np.logspace(-2, 3, 64, dtype=np.float32), [3, 5, 7]
    nodes = [
        ml("Scaler", "x", "scaled", offset=(5 * units).tolist(), scale=(1 / units).tolist()),
        node("MatMul", "scaled w", "hidden"),
        node("Relu", "hidden", "active"),
        node("MatMul", "active v", "logits"),
        node("Softmax", "logits", "shares"),
        node("ArgMax", "shares", "best", axis=1),
        ml("ArrayFeatureExtractor", "labels best", "found"),
        node("Reshape", "found flat", "label"),
        ml("ZipMap", "shares", "scores", classlabels_int64s=labels),
    ]
    constants = {"w": floats(64, 128) / 8, "v": floats(128, 3) / 8, "labels": labels, "flat": [-1]}
    feed = {"x": (floats(32, 64) + 5) * units}
    proto = make_model(nodes, feed, constants, outputs=["label", "scores"], shapes={"x": ("n", 64)})
    expected = run_onnxruntime(proto, feed)
    scores = np.float32([[row[label] for label in labels] for row in expected["scores"]])
    model = load(proto)
    assert_same(run(model, feed)["label"], expected["label"])
    assert_same(run(model, feed)["scores"], scores)
    check_export(model, feed)
    int8 = requant.quantize(model, (floats(256, 64) + 5) * units)
    assert len(int8.summary().int8_layers) == 2
    assert sqnr(scores, run(int8, feed)["scores"]) > 30
