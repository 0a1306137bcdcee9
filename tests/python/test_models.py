"""Loading, describing, saving and running."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import requant
from demo_model import DEMO, DEMO_LAYERS, DEMO_MODEL
from python_support import channels_last, read_only
from requant import sym


def test_a_model_describes_itself(model):
    assert model.inputs == [requant.TensorInfo("data", None, (None, 1, 28, 28))]
    assert model.outputs == [requant.TensorInfo("scores_output", np.dtype("float32"), (None, 10))]
    summary = model.summary()
    assert (summary.float_layers, summary.int8_layers) == (DEMO_LAYERS, [])
    assert summary.operators["Convolution"] == 4
    assert summary.parameter_bytes == 4 * summary.parameter_count
    assert repr(model) == "<requant.Model from ['data'] to ['scores_output']>"


def test_load_takes_shapes_and_a_parameter_file(tmp_path):
    symbol = shutil.copy(DEMO_MODEL, tmp_path)
    with pytest.raises(requant.Error, match="parameter file"):
        requant.load(symbol)
    params = DEMO / "fashion-0000.params"
    model = requant.load(symbol, params=params, shapes={"data": (5, 1, 28, 28)})
    assert model.outputs[0].shape == (5, 10)


def test_a_saved_model_gives_the_same_results(int8, calib, tmp_path):
    files = int8.save(tmp_path / "q-symbol.json")
    assert files == [tmp_path / "q-symbol.json", tmp_path / "q-0000.params"]
    again = requant.load(str(tmp_path / "q"))
    np.testing.assert_equal(requant.Session(again).run(calib), requant.Session(int8).run(calib))


def test_a_path_need_not_be_utf8(model, tmp_path):
    path = tmp_path / os.fsdecode(b"\xff-symbol.json")
    with pytest.raises(requant.Error, match=r"\\xff-symbol.json"):
        requant.load(path)
    assert model.save(path)[0] == path


def test_a_session_classifies(model, samples):
    pictures, labels = samples
    session = requant.Session(model, threads=1)
    outputs = session.run({"data": pictures})
    assert session.threads == 1
    assert list(outputs) == ["scores_output"]
    assert np.mean(outputs["scores_output"].argmax(1) == labels) > 0.85


def offering(*names):
    """Wraps an array in an object that has only these of its methods."""
    return lambda x: type("Foreign", (), {name: getattr(x, name) for name in names})()


def test_calibration_takes_what_has_only_dlpack(model, calib, int8, saved_bytes):
    foreign = offering("__dlpack__", "__dlpack_device__")
    for data in (foreign(calib), (foreign(sample[None]) for sample in calib)):
        assert saved_bytes(requant.quantize(model, data)) == saved_bytes(int8)


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        channels_last,
        np.asfortranarray,
        np.ndarray.tolist,
        offering("__array__"),
        offering("__dlpack__", "__dlpack_device__"),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
)
def test_any_form_of_an_array_is_taken(form, rng):
    x = rng.normal(size=(2, 3, 4, 5)).astype(np.float32)
    session = requant.Session(requant.Model.from_symbols({"y": sym.var("x") * 2}))
    np.testing.assert_array_equal(session.run(form(x))["y"], 2 * x, strict=True)


def test_outputs_outlive_later_runs_and_the_session(int8, calib):
    session = requant.Session(int8)
    first = session.run(calib[:2])["scores_output"]
    expected = first.copy()
    session.run(calib[2:4])
    del session
    assert first.flags.writeable
    assert not first.flags.owndata
    np.testing.assert_array_equal(first, expected)


def test_threads_share_a_session(int8, calib):
    session = requant.Session(int8, threads=1)
    with ThreadPoolExecutor(4) as pool:
        rows = [outputs["scores_output"] for outputs in pool.map(session.run, calib[:, None])]
    np.testing.assert_array_equal(np.concatenate(rows), session.run(calib)["scores_output"])


@pytest.mark.parametrize(
    ("feed", "error", "message"),
    [
        ({"x": np.zeros(1)}, requant.Error, "inputs are 'data', but it was given 'x'"),
        (np.zeros((1, 3, 28, 28)), requant.Error, "conv1"),
        (np.zeros((1,) * 9), requant.Error, "8"),
        (np.zeros(1, complex), TypeError, "'data' must be an array of real numbers"),
        (None, TypeError, "NoneType"),
        ({0: np.zeros(1)}, TypeError, "named by strings"),
    ],
)
def test_a_bad_feed(model, feed, error, message):
    with pytest.raises(error, match=message):
        requant.Session(model).run(feed)


def test_a_bare_array_for_two_inputs():
    session = requant.Session(requant.Model.from_symbols(sym.var("a") + sym.var("b")))
    with pytest.raises(requant.Error, match="Give a dict"):
        session.run(np.zeros(1))


def test_wrong_calls(model):
    for make in (requant.Session, requant.Model):
        with pytest.raises(TypeError, match=r"requant\.load"):
            make(DEMO_MODEL)
    with pytest.raises(requant.Error, match="-1 threads"):
        requant.Session(model, threads=-1)
    with pytest.raises(requant.Error, match="negative extent"):
        requant.load(DEMO_MODEL, shapes={"data": (-2, 1, 28, 28)})
