"""No result depends on how many threads OpenMP grants."""

import json

import numpy as np
import pytest

from demo_model import DEMO_MODEL
from harness.inference import run

SETTINGS = [
    {"OMP_THREAD_LIMIT": "1"},
    {"OMP_THREAD_LIMIT": "2"},
    {"OMP_DYNAMIC": "true"},
    {"OMP_MAX_ACTIVE_LEVELS": "0"},
    {"OMP_PROC_BIND": "true"},
]


@pytest.mark.parametrize("env", SETTINGS, ids=str)
def test_a_float_product_is_whole(requant, rng, tmp_path, env):
    nodes = [{"op": "null", "name": "x", "inputs": []}]
    nodes.append({"op": "batch_dot", "name": "square", "inputs": [[0, 0, 0], [0, 0, 0]]})
    model = tmp_path / "square-symbol.json"
    model.write_text(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}))
    x = rng.standard_normal((1, 400, 400), np.float32)

    [square] = run(requant, model, "--threads", 5, feed={"x": x}, env=env).values()

    np.testing.assert_allclose(square, x @ x, atol=1e-3)


@pytest.mark.parametrize("env", SETTINGS, ids=str)
def test_models_keep_their_bits(scores, data, int8_model, env):
    for model in (DEMO_MODEL, int8_model):
        arguments = [model, "--input", data.calibration, "--threads", 5]
        np.testing.assert_array_equal(scores(*arguments, env=env), scores(*arguments))


def test_omp_num_threads_lowers_the_default(requant, int8_model):
    def threads(**env):
        arguments = ["bench", int8_model, "--runs", 1, "--shape", "1,1,28,28"]
        return requant.json(*arguments, env={"REQUANT_THREADS": "", **env})["threads"]

    assert threads(OMP_NUM_THREADS="1") == 1
    assert threads(OMP_NUM_THREADS="1000") == threads(OMP_NUM_THREADS="")
