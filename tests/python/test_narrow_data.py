"""Calibration data that shows little of what the model will meet, and batches that do not fit."""

import warnings

import numpy as np
import pytest
from PIL import Image

import requant
from requant import Model, sym


def run(model, feed):
    return next(iter(requant.Session(model).run(feed).values()))


def sqnr(model, int8, feed):
    expected = run(model, feed)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - run(int8, feed)) ** 2))


def frames_of(scene, count, rng):
    moved = np.stack([np.roll(scene, index // 4, -1) for index in range(count)])
    return np.float32(moved + rng.normal(0, 0.03, moved.shape))


@pytest.mark.parametrize("frames", [1, 24])
def test_one_scene_is_no_worse_than_plain_extremes(frames, shared, rng):
    def pictures(part, count):
        files = sorted(shared(f"pictures/{part}").glob("*.jpg"))[:count]
        levels = np.stack([Image.open(file).convert("RGB").resize((96, 96)) for file in files])
        return np.float32(levels.transpose(0, 3, 1, 2) / 58 - 2)

    folder = shared("mxnet/pretrained/imagenet_mobilenet05_int8w")
    model = requant.load(folder / "mobilenet05-symbol.json", params=next(folder.glob("*.params")))
    calib, other = frames_of(pictures("calibration", 1)[0], frames, rng), pictures("evaluation", 24)
    with pytest.warns(UserWarning, match="too few" if frames == 1 else "too alike"):
        default, naive = (
            sqnr(model, requant.quantize(model, calib, method=method, allow_damage=True), other)
            for method in ("auto", "naive")
        )
    assert default > naive - 1


def test_statistics_remember_that_their_samples_were_alike(model, samples, rng, tmp_path):
    requant.calibrate(model, frames_of(samples[0][0], 12, rng)).save(tmp_path / "alike.npz")
    alike = requant.Calibration.load(tmp_path / "alike.npz")
    with pytest.warns(UserWarning, match="12 calibration samples are too alike"):
        requant.quantize(model, statistics=alike)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        requant.quantize(model, statistics=alike + requant.calibrate(model, samples[0][:32]))
        requant.quantize(model, statistics=requant.calibrate(model, rng.random((32, 1, 28, 28))))


def test_the_default_ends_no_worse_than_plain_extremes_on_its_check(rng):
    """A rare large value decides the output, and the range of least error would clip it."""
    net = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=1, no_bias=True, name="c")
    net = sym.max(net, axis=(2, 3))
    model = Model.from_symbols(net, {"c_weight": np.ones((1, 1, 1, 1))})
    data = np.float32(rng.uniform(0, 1, (32, 1, 400, 400)))
    data[np.arange(32), 0, rng.integers(0, 400, 32), 7] = np.tile(np.linspace(20, 30, 4), 8)
    statistics = requant.calibrate(model, data)
    naive = sqnr(model, requant.quantize(model, data, method="naive"), data[7::8])
    assert sqnr(model, requant.quantize(model, statistics=statistics), data[7::8]) < naive - 6
    assert sqnr(model, requant.quantize(model, data), data[7::8]) > naive - 1


@pytest.mark.parametrize("target", ["requant", "onnx", "mxnet"])
@pytest.mark.parametrize("method", ["auto", "naive"])
@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("pixels", [(), (4, 4)])
def test_a_state_that_was_always_zero_still_counts(pixels, joined, method, target, rng):
    params = {}

    def layer(data, name, inputs):
        params[f"{name}_weight"] = rng.normal(size=(16, inputs, *[1] * len(pixels))) / 4
        params[f"{name}_bias"] = rng.normal(size=16) / 10
        if pixels:
            return sym.Convolution(data, kernel=(1, 1), num_filter=16, name=name)
        return sym.FullyConnected(data, num_hidden=16, name=name)

    x, state = sym.relu(layer(sym.var("x"), "first", 16)), sym.var("state")
    if joined:
        gates = layer(sym.Concat(x, state, dim=1), "both", 32)
    else:
        gates = sym.elemwise_add(layer(x, "of_x", 16), layer(state, "of_state", 16))
    model = Model.from_symbols(layer(sym.tanh(gates), "last", 16), params)
    calib, other, later = np.float32(rng.normal(size=(3, 64, 16, *pixels)))
    int8 = requant.quantize(model, {"x": calib, "state": 0 * calib}, method=method, target=target)
    assert "first" in int8.summary().int8_layers
    assert sqnr(model, int8, {"x": other, "state": later}) > 20


@pytest.mark.parametrize("batch_size", [None, 3, 4, 9])
def test_batches_follow_the_one_that_the_model_is_built_for(batch_size, rng):
    rows = sym.Reshape(sym.var("data", shape=(4, 2, 8)), shape=(4, -1))
    weight = rng.normal(size=(10, 16))
    net = sym.FullyConnected(rows, num_hidden=10, no_bias=True, name="fc")
    model = Model.from_symbols(net, {"fc_weight": weight})
    data = np.float32(rng.normal(size=(30, 2, 8)))
    assert requant.calibrate(model, data, batch_size=batch_size).samples == 30
    int8 = requant.quantize(model, data, batch_size=batch_size)

    exact = data.reshape(30, 16) @ weight.T
    filled = np.concatenate([data, data[:2]])
    found = np.concatenate([run(int8, batch) for batch in np.split(filled, 8)])[:30]
    result = requant.compare(model, int8, data, labels=exact.argmax(1), batch_size=batch_size)
    assert (result.samples, result.reference_accuracy) == (30, 1)
    expected = 10 * np.log10(np.sum(exact**2) / np.sum((exact - found) ** 2))
    assert result.outputs[0].sqnr_db == pytest.approx(expected, abs=0.01)
    assert expected > 30


@pytest.mark.parametrize("from_file", [False, True])
def test_an_array_is_cut_along_the_batch_axis_of_a_recurrent_layer(from_file, rng, tmp_path):
    inputs = sym.var("data"), sym.var("w"), sym.var("state")
    net = sym.RNN(*inputs, mode="rnn_tanh", state_size=4, num_layers=1)
    first, second = (Model.from_symbols(net, {"w": rng.normal(size=36)}) for _ in range(2))
    feed = {"data": rng.normal(size=(5, 12, 3)), "state": rng.normal(size=(1, 12, 4))}
    np.savez(tmp_path / "feed.npz", **feed)
    result = requant.compare(first, second, tmp_path / "feed.npz" if from_file else feed)
    assert result.samples == 12
    assert result.outputs[0].sqnr_db == pytest.approx(sqnr(first, second, feed), abs=0.01)


@pytest.mark.parametrize("alike", [False, True])
def test_samples_are_told_apart_along_the_batch_axis(alike, rng, recwarn):
    rows = sym.FullyConnected(sym.var("data"), num_hidden=8, no_bias=True, flatten=False, name="fc")
    net = sym.RNN(rows, sym.var("w"), sym.var("h"), mode="rnn_tanh", state_size=4, num_layers=1)
    params = {"fc_weight": rng.normal(size=(8, 32)), "w": rng.normal(0, 0.1, 56)}
    model = Model.from_symbols(net, params | {"h": np.zeros((1, 16, 4))})
    # Either all sequences are one, or each keeps still.
    data = rng.normal(size=(20, 1, 32) if alike else (1, 16, 32)) + rng.normal(
        0, 0.05, (20, 16, 32)
    )

    result = requant.compare(model, model, data, batch_size=16)
    requant.quantize(model, data, batch_size=16)

    assert (result.verdict == "too few samples to tell") == alike
    assert any("too alike" in str(each.message) for each in recwarn) == alike
