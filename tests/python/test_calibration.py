"""quantize and compare, with every kind of data."""

import struct
import weakref
import zlib

import numpy as np
import pytest

import requant
from demo_model import DEMO_LAYERS
from requant import sym


def test_int8_is_as_accurate_as_float(model, int8, samples):
    pictures, labels = samples
    assert int8.summary().int8_layers == DEMO_LAYERS
    result = requant.compare(model, int8, pictures, labels=labels, batch_size=64)
    assert result.samples == 200
    assert result.accuracy > result.reference_accuracy - 0.02

    expected, actual = (requant.Session(m).run(pictures)["scores_output"] for m in (model, int8))
    [output] = result.outputs
    assert output.name == "scores_output"
    assert output.sqnr_db > 25
    assert output.max_abs_error == pytest.approx(np.abs(actual - expected).max(), abs=1e-3)
    assert output.agreement == np.mean(actual.argmax(1) == expected.argmax(1))
    assert result.accuracy == np.mean(actual.argmax(1) == labels)


def in_one_buffer(samples):
    buffer = np.empty_like(samples[:1])
    for sample in samples:
        buffer[0] = sample
        yield buffer


@pytest.mark.parametrize(
    "form",
    [
        lambda x: {"data": x},
        lambda x: x.astype(np.float64),
        lambda x: list(x[:, None]),
        lambda x: ({"data": sample[None]} for sample in x),
        in_one_buffer,
    ],
)
def test_every_form_of_data_gives_one_model(form, model, int8, calib, saved_bytes):
    assert saved_bytes(requant.quantize(model, calib=form(calib))) == saved_bytes(int8)


def test_data_and_labels_from_paths(model, int8, samples, saved_bytes, tmp_path):
    pictures, labels = (array[:32] for array in samples)
    np.save(tmp_path / "x.npy", pictures)
    np.save(tmp_path / "y.npy", labels)
    assert saved_bytes(requant.quantize(model, tmp_path / "x.npy", limit=16)) == saved_bytes(int8)
    expected = requant.compare(model, int8, pictures, labels=labels)
    for given in (tmp_path / "y.npy", labels.astype(np.float32)):
        assert requant.compare(model, int8, str(tmp_path / "x.npy"), labels=given) == expected


def test_batches_are_streamed(model, calib):
    made = []

    def batches():
        for sample in calib:
            assert sum(batch() is not None for batch in made) <= 2
            batch = sample[None].copy()
            made.append(weakref.ref(batch))
            yield batch

    requant.quantize(model, batches())
    assert [batch() for batch in made] == [None] * len(calib)


def test_a_limit_ends_the_data(model, int8, samples):
    pictures, labels = samples
    assert requant.compare(model, int8, pictures, labels=labels, limit=5, batch_size=3).samples == 5
    assert (
        requant.compare(model, int8, iter(lambda: {"data": pictures[:2]}, 0), limit=3).samples == 6
    )


@pytest.mark.parametrize("error", [ValueError("mine"), requant.Error("mine"), KeyboardInterrupt()])
def test_an_exception_from_a_generator_comes_through(error, model, calib):
    def batches():
        yield calib
        raise error

    for work in (requant.quantize, lambda m, data: requant.compare(m, m, data)):
        with pytest.raises(type(error)) as caught:
            work(model, batches())
        assert caught.value is error
        assert caught.traceback[-1].name == "batches"


def test_options_reach_the_library(model, int8, calib, saved_bytes):
    assert requant.quantize(model, calib, exclude="conv1").summary().float_layers == ["conv1"]
    without = requant.quantize(model, calib, exclude_ops=["Convolution"])
    assert without.summary().int8_layers == ["scores"]
    assert saved_bytes(requant.quantize(model, calib, method="entropy")) != saved_bytes(int8)
    assert requant.quantize(model, method="none").summary().batch_dependent_nodes


def test_warnings_and_the_full_mode(rng):
    model = requant.Model.from_symbols(sym.relu(sym.var("x")))
    calib = rng.normal(size=(4, 8))
    with pytest.warns(UserWarning, match="no node was quantized") as caught:
        requant.quantize(model, calib)
    assert caught[0].filename == __file__
    assert "relu" not in requant.quantize(model, calib, mode="full").summary().operators


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calib": None}, "no calibration data"),
        ({"calib": []}, "no samples"),
        ({"calib": np.zeros((0, 1, 28, 28))}, "no samples"),
        ({"calib": np.float32(1)}, "first axis"),
        ({"calib": {"a": np.zeros(2), "b": np.zeros(3)}}, "first axis"),
        ({"calib": [np.zeros((1, 1, 28, 28)), np.zeros((1, 2, 28, 28))]}, "batch 1: .*conv1"),
        ({"calib": [], "batch_size": 2}, "not regrouped"),
        ({"calib": "absent.npy"}, "absent.npy"),
        ({"target": "gpu"}, "no target 'gpu'"),
        ({"method": "best"}, "no calibration method 'best'"),
        ({"mode": "all"}, "no mode 'all'"),
        ({"exclude": ["conv9"]}, "conv9"),
        ({"threads": -1}, "threads"),
        ({"batch_size": 0}, "batch size is 0"),
        ({"limit": 0}, "limit is 0"),
        ({"mean": 0}, "options for pictures"),
    ],
)
def test_bad_options(options, message, model, calib):
    with pytest.raises(requant.Error, match=message):
        requant.quantize(model, **{"calib": calib, **options})


def test_data_of_a_wrong_type(model, calib):
    with pytest.raises(TypeError, match="batch 0 is a tuple"):
        requant.quantize(model, [(calib, calib)])
    with pytest.raises(TypeError, match="not int"):
        requant.quantize(model, 5)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1], "1 labels for at least 2 samples"),
        ([1, 2, 3], "3 labels for 2 samples"),
        ([1, 2.5], "whole number"),
        ([1, 10], "label is 10"),
        ("labels.txt", "as an array"),
    ],
)
def test_bad_labels(labels, message, model, calib):
    with pytest.raises(requant.Error, match=message):
        requant.compare(model, model, calib[:2], labels=labels)


@pytest.fixture
def pictures(tmp_path):
    """A folder with one picture, 40 high and 60 wide, of the colour (200, 100, 50)."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 60, 40, 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress((b"\0" + bytes([200, 100, 50]) * 60) * 40)
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(rows) + chunk(b"IEND")
    )
    return tmp_path


@pytest.mark.parametrize(
    ("options", "red_sum"),
    [
        ({"resize": 20}, 20 * 30 * 200),
        ({"resize": (4, 5), "mean": 150}, 4 * 5 * 50),
        ({"crop": (40, 50), "mean": (100, 0, 0), "std": [4, 1, 1]}, 40 * 50 * 25),
        ({"crop": 3, "bgr": True}, 3 * 3 * 50),
        ({"letterbox": 60}, 60 * (40 * 200 + 20 * 114)),
        ({"preset": "imagenet"}, 224 * 224 * (200 - 123.675) / 58.395),
        ({"preset": "imagenet", "letterbox": (4, 6), "mean": 0, "std": 1}, 4 * 6 * 200),
    ],
)
def test_picture_options(options, red_sum, pictures):
    """The distance of 2y from y shows y, which is the sum of the first channel."""
    y = sym.sum(sym.slice_axis(sym.var("x"), axis=1, begin=0, end=1))
    once, twice = (requant.Model.from_symbols(output) for output in (y, y * 2))
    [output] = requant.compare(once, twice, pictures, **options).outputs
    assert output.max_abs_error == pytest.approx(red_sum, rel=1e-3)


def test_calibrating_on_pictures(model, pictures):
    assert requant.quantize(model, pictures, std=255).summary().int8_layers == DEMO_LAYERS
    with pytest.raises(requant.Error, match="size in pixels"):
        requant.quantize(model, pictures, crop=(1, 2, 3))
    with pytest.raises(requant.Error, match="exclude each other"):
        requant.quantize(model, pictures, crop=28, letterbox=28)
