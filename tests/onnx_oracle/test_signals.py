"""Spectra, windows and mel filters."""

import numpy as np
import pytest

import requant
from export_support import check_export, export
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime
from test_transformers import sqnr


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


@pytest.mark.parametrize("length", [1, 2, 7, 12, 67, 400, 2 * 509, 100_003])
@pytest.mark.parametrize(
    ("transform", "parts", "attributes"),
    [
        (np.fft.fft, 2, {}),
        (np.fft.ifft, 2, {"inverse": 1}),
        (np.fft.rfft, 1, {"onesided": 1}),
        (np.fft.irfft, 2, {"onesided": 1, "inverse": 1}),
    ],
)
def test_transforms_of_any_length(transform, parts, attributes, length):
    feed = {"x": floats(1, 70, 1 if length > 2000 else 3, parts)}
    proto = make_model(node("DFT", "x n", axis=1, **attributes), feed, {"n": np.int64(length)})
    expected = transform(as_complex(np.float64(feed["x"])), length, axis=1)
    actual = as_complex(run(load(proto), feed)["y"])
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-7 * np.abs(expected).max())


def test_a_constant_axis_is_written_for_a_newer_opset():
    nodes = [node("DFT", "x - one", "a"), node("DFT", "a - axis")]
    feed = {"x": floats(2, 4, 8, 1), "axis": np.array(2)}
    proto = make_model(nodes, feed, {"one": np.int64(1)}, opset=20)
    written = export(load(proto), checked=False)
    assert_same(run_onnxruntime(written, feed)["y"], run_onnxruntime(proto, feed)["y"])


@pytest.mark.parametrize(("shape", "onesided"), [((2, 90), 1), ((2, 90, 1), 0), ((1, 90, 2), 0)])
@pytest.mark.parametrize("inputs", ["x step window", "x step - n", "x step window n"])
def test_short_time_transform(inputs, shape, onesided):
    constants = {"step": np.int64(7), "window": floats(20), "n": np.int64(20)}
    feed, shapes = {"x": floats(*shape)}, {"x": ("batch", "samples", *shape[2:])}
    model = load(
        make_model(node("STFT", inputs, onesided=onesided), feed, constants, shapes=shapes)
    )
    bins = 11 if onesided else 20
    assert model.outputs[0].shape == (None, None, bins, 2)
    signal = as_complex(feed["x"].reshape(shape[0], 90, -1))
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20, axis=1)[:, ::7]
    expected = np.fft.fft(frames * (constants["window"] if "window" in inputs else 1))[..., :bins]
    np.testing.assert_allclose(as_complex(run(model, feed)["y"]), expected, atol=1e-5)
    if onesided or shape[2] == 1:
        check_export(model, feed, atol=1e-4)


@pytest.mark.parametrize("length", [16, 20, 21])
def test_the_phase_as_pytorch_exports_it_is_numpys(length):
    nodes = [
        node("STFT", "x n - n", "spectrum"),
        node("Gather", "spectrum first", "real", axis=3),
        node("Gather", "spectrum second", "imag", axis=3),
        node("Div", "imag real", "slope"),
        node("Atan", "slope", "angle"),
        node("Greater", "imag zero", "is_above"),
        node("Where", "is_above pi minus_pi", "turn"),
        node("Add", "angle turn", "turned"),
        node("Less", "real zero", "is_left"),
        node("Where", "is_left turned angle"),
    ]
    constants = {"n": np.int64(length), "first": np.int64(0), "second": np.int64(1)}
    constants |= {"zero": np.float32(0), "pi": np.float32(np.pi), "minus_pi": np.float32(-np.pi)}
    feed = {"x": floats(1, 30 * length, 1)}
    expected = np.angle(np.fft.rfft(feed["x"].reshape(1, 30, length).astype(np.float64)))
    assert np.any(expected[..., 0] == np.pi)
    actual = run(load(make_model(nodes, feed, constants)), feed)["y"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("transform", "shape", "words"),
    [
        (node("STFT", "x one - eight"), (1, 7, 1), "7 samples, but one frame needs 8"),
        (node("STFT", "x zero - eight"), (1, 9, 1), "the step is .0., but must be one positive"),
        (node("STFT", "x one - eight"), (1, 9, 2), "cannot be onesided"),
        (node("DFT", "x zero"), (1, 9, 1), "the length is .0., but must be one positive"),
        (node("DFT", "x", axis=2), (1, 9, 1), "the last axis"),
        (node("DFT", "x"), (1, 9, 3), "an axis of 1 or 2"),
    ],
)
def test_refusals(transform, shape, words):
    feed = {"x": floats(*shape)}
    constants = {"zero": np.int64(0), "one": np.int64(1), "eight": np.int64(8)}
    with pytest.raises(requant.Error, match=words):
        run(load(make_model(transform, feed, constants)), feed)


def mel_settings(bins, length, rate, low, high):
    whole = {"bins": np.array(bins), "n": np.array(length), "rate": np.array(rate)}
    return whole | {"low": np.array(low, np.float32), "high": np.array(high, np.float32)}


@pytest.mark.parametrize(
    "settings",
    [(80, 400, 16000, 0, 8000), (40, 512, 16000, 20, 7600), (128, 2048, 44100, 30, 16000)],
)
def test_mel_filters(settings):
    check(node("MelWeightMatrix", "bins n rate low high"), mel_settings(*settings))


def test_layers_behind_a_mel_spectrogram_quantize():
    nodes = [
        node("HannWindow", "n", "window"),
        node("STFT", "x step window", "spectrum"),
        node("ReduceSumSquare", "spectrum", "power", axes=[3], keepdims=0),
        node("MelWeightMatrix", "bins n rate low high", "filters"),
        node("MatMul", "power filters", "mel"),
        node("Add", "mel floor", "positive"),
        node("Log", "positive", "features"),
        node("MatMul", "features w", "hidden", name="first"),
        node("Relu", "hidden", "active"),
        node("MatMul", "active v", name="second"),
    ]
    constants = mel_settings(32, 256, 16000, 100, 8000)
    constants |= {"step": np.int64(128), "floor": np.float32(1e-6)}
    constants |= {"w": floats(32, 64) / 6, "v": floats(64, 16) / 8}

    def sounds(count, seed):
        """A loud tone over faint noise: the powers span far more than 8 bits."""
        tones = np.sin(np.arange(1024) * np.abs(floats(count, 1, seed=seed)))
        return {"x": np.float32(tones + floats(count, 1024, seed=seed) / 300)[..., None]}

    feed = sounds(4, 1)
    proto = make_model(nodes, feed, constants, shapes={"x": ("batch", "samples", 1)})
    expected = run_onnxruntime(proto, feed)["y"]
    assert_same(run(load(proto), feed)["y"], expected, atol=0.05)
    int8 = requant.quantize(load(proto), sounds(64, 0))
    assert {"first", "second"} <= set(int8.summary().int8_layers)
    assert sqnr(expected, run(int8, feed)["y"]) > 25
