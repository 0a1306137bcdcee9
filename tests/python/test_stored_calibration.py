"""Files of statistics and ranges that earlier versions wrote, and whose model they belong to."""

import json
from pathlib import Path

import numpy as np
import pytest

import requant
from requant import sym

STORED = Path(__file__).parent / "stored"
CALIB = np.linspace(-1, 3, 64, dtype=np.float32).reshape(8, 2, 2, 2)


def two_layers(gain=2, **attrs):
    """The files were made from this model and CALIB."""
    layer = {"num_filter": 2, "kernel": (1, 1), "no_bias": True}
    first = sym.relu(sym.Convolution(sym.var("data"), name="first", **layer, **attrs), name="relu")
    weight = np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1)
    return requant.Model.from_symbols(
        sym.Convolution(first, name="last", **layer),
        {"first_weight": gain * weight, "last_weight": weight},
    )


def assert_is_close_to_float(int8):
    [found] = requant.Session(int8).run(CALIB).values()
    np.testing.assert_allclose(found, 2 * np.maximum(CALIB, 0), atol=0.05)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_statistics_open_and_merge(version, tmp_path):
    model, path = two_layers(), tmp_path / "ranges.json"
    old = requant.Calibration.load(STORED / f"statistics_{version}.npz")
    requant.quantize(model, statistics=old, method="naive", save_ranges=path)
    ranges = json.loads(path.read_text())["ranges"]
    assert (ranges["data"], ranges["relu_output"]) == ([-1, 3], [0, 6])
    assert_is_close_to_float(requant.quantize(model, statistics=old))
    assert_is_close_to_float(requant.quantize(model, CALIB, statistics=old))
    old.save(tmp_path / "again.npz")
    again = requant.Calibration.load(tmp_path / "again.npz")
    assert_is_close_to_float(requant.quantize(model, statistics=again))


def test_statistics_with_a_changed_name(tmp_path):
    arrays = dict(np.load(STORED / "statistics_2.npz"))
    arrays["text"] = np.frombuffer(arrays["text"].tobytes().replace(b"data", b"date"), np.uint8)
    np.savez(tmp_path / "changed.npz", **arrays)
    changed = requant.Calibration.load(tmp_path / "changed.npz")
    with pytest.raises(requant.Error, match="lack 'data'"):
        requant.quantize(two_layers(), statistics=changed)


def test_statistics_with_a_count_that_would_overflow(tmp_path):
    arrays = dict(np.load(STORED / "statistics_2.npz"))
    arrays["integers"][1] = np.iinfo(np.int64).max
    np.savez(tmp_path / "changed.npz", **arrays)
    with pytest.raises(requant.Error, match="damaged"):
        requant.Calibration.load(tmp_path / "changed.npz")


def test_ranges_of_version_1_open():
    assert_is_close_to_float(requant.quantize(two_layers(), ranges=STORED / "ranges_1.json"))


@pytest.mark.parametrize("change", [{"gain": 3}, {"stride": (2, 2)}])
def test_other_parameters_or_attributes_make_another_model(change):
    statistics = requant.calibrate(two_layers(), CALIB)
    with pytest.raises(requant.Error, match="of another model"):
        requant.quantize(two_layers(**change), statistics=statistics)


def test_a_bad_folder_for_ranges_is_named_before_any_data_is_read(tmp_path):
    batches = iter([CALIB])
    with pytest.raises(requant.Error, match="nowhere"):
        requant.quantize(two_layers(), batches, save_ranges=tmp_path / "nowhere/ranges.json")
    assert len(list(batches)) == 1


def with_leaky_relu():
    layer = {"num_filter": 2, "kernel": (1, 1), "no_bias": True}
    first = sym.Convolution(sym.var("data"), name="first", **layer)
    leaky = sym.LeakyReLU(first, slope=0, name="leaky")
    weight = np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1)
    return requant.Model.from_symbols(
        sym.Convolution(
            sym.relu(sym.square(leaky, name="square"), name="relu"), name="last", **layer
        ),
        {"first_weight": weight, "last_weight": weight},
    )


def test_statistics_of_version_1_that_saw_a_leaky_relu_inside_a_function():
    old = requant.Calibration.load(STORED / "statistics_1_leaky.npz")
    int8 = requant.quantize(with_leaky_relu(), statistics=old, method="naive")
    [found] = requant.Session(int8).run(CALIB).values()
    np.testing.assert_allclose(found, np.maximum(CALIB, 0) ** 2, atol=0.1)
