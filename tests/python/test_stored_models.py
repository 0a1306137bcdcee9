"""Models that earlier versions wrote must open, and give the outputs that they gave then."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import requant

STORED = Path(__file__).parent / "stored"
LAYERS = {"convolutions": 7, "attention": 6, "recurrence": 2, "groups": 4}


def assert_gives_its_stored_output(model, name):
    stored = np.load(STORED / f"{name}.npz")
    [found] = requant.Session(model).run(stored["data"]).values()
    np.testing.assert_array_equal(found, stored["output"])


@pytest.mark.parametrize("name", LAYERS)
def test_a_model_of_version_1(name, tmp_path):
    model = requant.load(STORED / f"{name}_1-symbol.json")
    assert len(model.summary().int8_layers) == LAYERS[name]
    assert_gives_its_stored_output(model, f"{name}_1")
    model.save(tmp_path / "again-symbol.json")
    assert_gives_its_stored_output(requant.load(tmp_path / "again-symbol.json"), f"{name}_1")


def test_a_pickled_model_of_version_1():
    model = pickle.loads((STORED / "convolutions_1.pickle").read_bytes())
    assert_gives_its_stored_output(model, "convolutions_1")


@pytest.mark.parametrize("name", ["plugin_1", "plugin_2"])
def test_a_checkpoint_that_the_plugin_for_mxnet_saved(name):
    assert_gives_its_stored_output(requant.load(STORED / f"{name}-symbol.json"), name)
