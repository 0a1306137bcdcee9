"""Trained MXNet models become ONNX files, for which ONNX Runtime gives MXNet's outputs."""

import mxnet as mx
import numpy as np
import onnxruntime
import pytest

from harness.checkpoint import Checkpoint
from support import NETWORK_ROUNDING, assert_close

STATES = {f"l{layer}_init_{part}": (1, 100) for layer in range(4) for part in "hc"}
# The shapes of the inputs, and whether the file can do without them.
MODELS = {
    "captcha_crnn_ctc": ({"data": (1, 1, 80, 32), **STATES}, False),
    "cifar_resnet20_v1": ({"data": (2, 3, 32, 32)}, True),
    "cifar_resnet20_v2": ({"data": (2, 3, 32, 32)}, True),
    "imagenet_mobilenet05_int8w": ({"data": (1, 3, 224, 224)}, True),
    "lffd_plate_small": ({"data": (1, 3, 480, 640)}, False),
    "mnist_lenet_2015": ({"data": (3, 1, 28, 28)}, True),
    "mnist_lenet_small": ({"data": (3, 1, 28, 28)}, True),
    "mnist_lstm_fused": ({"data": (1, 28, 28)}, False),
    "mobileface_id_v3": ({"data": (1, 3, 112, 112)}, True),
    "mtcnn_det1": ({"data": (1, 3, 31, 24)}, True),
    "mtcnn_det3": ({"data": (2, 3, 48, 48)}, True),
    "pose_ultralight_nano": ({"data": (1, 3, 128, 96)}, True),
    "sr_ees_2x": ({"data": (1, 1, 24, 40)}, True),
}


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_gives_mxnets_outputs(requant, shared, tmp_path, name):
    folder = shared(f"mxnet/pretrained/{name}")
    (symbol_file,), (params_file,) = folder.glob("*.json"), folder.glob("*.params")
    shapes, is_implied = MODELS[name]
    flags = [f"--shape={key}={','.join(map(str, shape))}" for key, shape in shapes.items()]
    rng = np.random.default_rng(0)
    feed = {key: rng.random(shape, np.float32) for key, shape in shapes.items()}

    model = [symbol_file, "--params", params_file, *([] if is_implied else flags)]
    report = requant.json("convert", *model, "-o", tmp_path / "model.onnx")

    assert report["check"]["samples"] == 1
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
    stored = Checkpoint.load(symbol_file, params_file)
    tensors = stored.symbol.get_internals()
    outputs = mx.sym.Group([tensors[output.name] for output in session.get_outputs()])
    params = {key: array.astype("float32") for key, array in stored.params.items()}
    expected = Checkpoint(outputs, params).run(feed)
    for actual, wanted in zip(session.run(None, feed), expected, strict=True):
        assert_close(actual, wanted, NETWORK_ROUNDING)
