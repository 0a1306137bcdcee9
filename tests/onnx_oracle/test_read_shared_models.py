"""Other people's trained ONNX models, from the data folder beside the checkout."""

import numpy as np
import onnx
import pytest

import requant
from harness.locations import shared_data
from onnx_support import assert_same, run, run_onnxruntime

# The shapes of the float inputs, and the range of their values.
FLOAT_MODELS = {
    "ultraface_rfb320": ({"input": (1, 3, 240, 320)}, -1, 1),
    "yunet_n_320": ({"input": (1, 3, 320, 320)}, 0, 255),
    "ppocr_mobile_v2_cls": ({"x": (2, 3, 48, 192)}, -1, 1),
    "mnist-8": ({"Input3": (1, 1, 28, 28)}, 0, 1),
    "super-resolution-10": ({"input": (1, 1, 224, 224)}, 0, 1),
    "basic_pitch_nmp": ({"serving_default_input_2:0": (1, 43844, 1)}, -1, 1),
    "silero_vad": ({"input": (1, 576), "state": (2, 1, 128)}, -0.3, 0.3),
    "vittrack": ({"template": (1, 3, 128, 128), "search": (1, 3, 256, 256)}, -2, 2),
    "vww_mobilenetv1_float": ({"input_1": (1, 3, 96, 96)}, 0, 1),
}
QUANTIZED_MODELS = {
    "mnist-12-int8": ({"Input3": (1, 1, 28, 28)}, 0, 255),
    "vww_mobilenetv1_qdq": ({"input_1": (1, 3, 96, 96)}, 0, 1),
}


def sample(name, seed=0, rate=16000):
    shapes, low, high = (FLOAT_MODELS | QUANTIZED_MODELS)[name]
    rng = np.random.default_rng(seed)
    feed = {key: rng.uniform(low, high, shape).astype(np.float32) for key, shape in shapes.items()}
    return feed | {"sr": np.array(rate)} if name == "silero_vad" else feed


def without_saturation(path):
    """The model with uint8 weights, since ONNX Runtime saturates with int8 ones on AVX2."""
    proto = onnx.load(path)
    layers = [node for node in proto.graph.node if node.op_type in ("QLinearConv", "QLinearMatMul")]
    names = {layer.input[index] for layer in layers for index in (3, 5)}
    for tensor in proto.graph.initializer:
        if tensor.name in names and tensor.data_type == onnx.TensorProto.INT8:
            codes = onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ np.uint8(128)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(codes), tensor.name))
    return proto


def assert_matches(name, feed, share):
    """Within a share of each output's largest value."""
    path = shared_data(f"onnx/{name}.onnx")
    model = requant.load(path)
    actual, expected = run(model, feed), run_onnxruntime(without_saturation(path), feed)
    assert list(actual) == list(expected)
    for key, value in expected.items():
        assert_same(actual[key], value, atol=share * np.abs(value).max() + 1e-6, name=key)
    return model


def test_no_model_is_left_out():
    names = {path.stem for path in shared_data("onnx").glob("*.onnx")}
    assert names == {*FLOAT_MODELS, *QUANTIZED_MODELS}


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_model_matches_and_quantizes(name):
    feed = sample(name)
    model = assert_matches(name, feed, 1e-3)
    int8 = requant.quantize(model, [feed, sample(name, seed=1)], method="naive")
    summary = int8.summary()
    # Calibration takes one of the voice detector's two branches, and the other stays in float.
    assert len(summary.float_layers) <= (len(summary.int8_layers) if name == "silero_vad" else 0)
    expected = run(model, feed)
    for key, value in run(int8, feed).items():
        assert value.shape == expected[key].shape
        assert np.linalg.norm(value - expected[key]) < 0.5 * np.linalg.norm(expected[key]) + 0.05, (
            key
        )


def test_voice_detector_at_its_other_rate():
    feed = sample("silero_vad", rate=8000)
    assert_matches("silero_vad", feed | {"input": feed["input"][:, :288]}, 1e-3)


@pytest.mark.parametrize("name", QUANTIZED_MODELS)
def test_quantized_model_matches_in_int8(name):
    summary = assert_matches(name, sample(name), 0.01).summary()
    assert summary.int8_layers
    assert summary.float_layers == []
