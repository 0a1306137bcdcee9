"""Data in the wrong layout or scale gets a hint, and right data gets none."""

import os
import warnings

import numpy as np
import pytest

import requant
from demo_model import DEMO_MODEL
from harness import datasets
from harness.locations import shared_data
from requant import sym


def warnings_of(function, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **options)
    return [str(each.message) for each in caught if str(each.message).startswith("the input")]


@pytest.fixture(scope="module")
def colour_model():
    """Takes only [batch, 3, 8, 6]."""
    features = sym.Convolution(sym.var("x"), kernel=(3, 3), num_filter=2, no_bias=True, name="c")
    scores = sym.FullyConnected(features, num_hidden=2, no_bias=True, name="f")
    params = {"c_weight": np.ones((2, 3, 3, 3)), "f_weight": np.ones((2, 2 * 6 * 4))}
    return requant.Model.from_symbols(scores, params)


@pytest.mark.parametrize(
    ("shape", "hint"),
    [
        ((2, 8, 6, 3), r"would take x \[2,3,8,6\].*NHWC"),
        ((3, 8, 6), r"would take x \[1,3,8,6\].*lack a batch axis"),
        ((8, 6, 3), r"would take x \[1,3,8,6\].*one picture"),
        ((1, 2, 3, 8, 6), r"would take x \[2,3,8,6\].*an axis too many"),
    ],
)
def test_a_wrong_layout(colour_model, shape, hint):
    with pytest.raises(requant.Error, match=hint):
        requant.Session(colour_model).run(np.zeros(shape))


def test_one_picture_as_calibration_data(colour_model):
    with pytest.raises(requant.Error, match="first axis was taken to count samples"):
        requant.quantize(colour_model, np.zeros((3, 8, 6)))


def test_a_wrong_size_is_not_blamed_on_the_layout(colour_model):
    with pytest.raises(requant.Error, match=r"\[1,3,9,9\]\)$"):
        requant.Session(colour_model).run(np.zeros((1, 3, 9, 9)))


def test_a_model_that_flattens_takes_any_layout_but_declares_one():
    model = requant.Model.from_symbols(sym.Flatten(sym.var("x", (None, 3, 8, 6))))
    assert warnings_of(requant.calibrate, model, np.ones((2, 3, 8, 6))) == []
    [warning] = warnings_of(requant.calibrate, model, np.ones((2, 8, 6, 3)))
    assert "NHWC" in warning


def test_each_call_warns_at_its_callers_line(model, int8, calib):
    for call in (
        lambda x: requant.quantize(model, x, method="naive"),
        lambda x: requant.calibrate(model, x),
        lambda x: requant.compare(model, int8, x),
    ):
        with pytest.warns(UserWarning, match="the input") as caught:
            call(calib[:2] * 255)
        assert "moving statistics" in str(caught[0].message)
        assert "with preset=, or mean= and std=" in str(caught[0].message)
        assert caught[0].filename == __file__


def test_a_relu6_that_would_clip_nearly_all(rng):
    features = sym.Convolution(sym.var("x"), kernel=(3, 3), num_filter=8, no_bias=True, name="c")
    params = {"c_weight": rng.normal(0, 0.3, (8, 3, 3, 3))}
    model = requant.Model.from_symbols(sym.clip(features, a_min=0, a_max=6), params)
    x = rng.uniform(0, 255, (2, 3, 8, 8))
    assert warnings_of(requant.calibrate, model, x / 127.5 - 1) == []
    assert "far smaller" in warnings_of(requant.calibrate, model, x)[0]


def test_an_untrained_batch_norm_is_no_evidence(rng):
    ones, zeros = np.ones(3), np.zeros(3)
    params = {"n_gamma": ones, "n_beta": zeros, "n_moving_mean": zeros, "n_moving_var": ones}
    model = requant.Model.from_symbols(sym.BatchNorm(sym.var("x"), name="n"), params)
    assert warnings_of(requant.calibrate, model, rng.uniform(0, 255, (2, 3, 8, 8))) == []


def test_pictures_from_0_to_1_for_a_model_of_levels(rng):
    ones = np.ones(3)
    params = {"n_gamma": ones, "n_beta": ones, "n_moving_mean": 120 * ones}
    params["n_moving_var"] = 60**2 * ones
    model = requant.Model.from_symbols(sym.BatchNorm(sym.var("x"), name="n"), params)
    levels = rng.uniform(0, 255, (2, 3, 8, 8))
    assert warnings_of(requant.calibrate, model, levels) == []
    assert "far larger" in warnings_of(requant.calibrate, model, levels / 255)[0]


def standardized(levels):
    return (levels - np.reshape([123.7, 116.3, 103.5], (3, 1, 1))) / 58


# The size of the pictures, and whether the model can tell that they were not standardized.
TRAINED = {
    "cifar_resnet20_v1": ((32, 32), True),
    "cifar_resnet20_v2": ((32, 32), True),
    "pose_ultralight_nano": ((192, 256), True),
    # Its weights lost their scale, which puts right data 130 deviations from the moving means.
    "imagenet_mobilenet05_int8w": ((224, 224), False),
}


@pytest.mark.parametrize("name", TRAINED)
def test_trained_models(name):
    size, can_tell = TRAINED[name]
    folder = shared_data(f"mxnet/pretrained/{name}")
    model = requant.load(next(folder.glob("*.json")), params=next(folder.glob("*.params")))
    pictures = [picture.resize(size) for picture in datasets.photographs("calibration", 2)[0]]
    levels = np.array(pictures, np.float32).transpose(0, 3, 1, 2)
    sky = np.broadcast_to(np.reshape([90.0, 150, 240], (3, 1, 1)), levels[0].shape)
    for picture in (*levels, sky, 0 * sky):
        assert warnings_of(requant.calibrate, model, standardized(picture)[None]) == []
    hints = warnings_of(requant.calibrate, model, levels)
    assert ["far smaller" in hint for hint in hints] == [True] * can_tell


def test_errors_give_pythons_names_for_flags():
    with pytest.raises(requant.Error, match=r"this one with load\(params=\)$"):
        requant.load("x-0000.params")


@pytest.mark.parametrize("name", ["Zoë's {modèle} 好", os.fsdecode(b"caf\xe9 latin")])
def test_paths_with_spaces_and_accents(model, calib, saved_bytes, tmp_path, name):
    def file(ending):
        return tmp_path / f"{name}{ending}"

    np.save(file(".npy"), calib[:2])
    file(".txt").write_text("9\n2\n")
    files = model.save(file("-symbol.json"))
    assert files == [file("-symbol.json"), file("-0000.params")]
    loaded = requant.load(file(""), params=file("-0000.params"))
    assert saved_bytes(loaded) == saved_bytes(requant.load(DEMO_MODEL))
    requant.calibrate(loaded, file(".npy")).save(file(".npz"))
    statistics = requant.Calibration.load(str(file(".npz")))
    requant.quantize(loaded, statistics=statistics, save_ranges=file(" r.json"))
    int8 = requant.quantize(loaded, file(".npy"), ranges=file(" r.json"), report=file(" q.html"))
    result = requant.compare(loaded, int8, file(".npy"), labels=file(".txt"), report=file(".html"))
    assert result.accuracy == 1
    assert file(".html").exists()
    assert file(" q.html").exists()
