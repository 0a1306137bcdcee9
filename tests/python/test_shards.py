"""What spreading work over processes rests on: statistics that add up, and pickles."""

import functools
import operator

import numpy as np
import pytest

import requant


@pytest.fixture(scope="module")
def whole_and_merged(model, samples):
    pictures = samples[0][:24]
    shards = np.split(np.random.default_rng(0).permutation(pictures), [1, 10])
    parts = [requant.calibrate(model, shard) for shard in shards]
    return requant.calibrate(model, pictures), functools.reduce(operator.add, parts)


def test_split_and_order_change_only_the_last_bits_of_sums(whole_and_merged, tmp_path):
    arrays = []
    for statistics in whole_and_merged:
        statistics.save(tmp_path / "statistics.npz")
        arrays.append(dict(np.load(tmp_path / "statistics.npz")))
    whole, merged = arrays
    np.testing.assert_array_equal(merged["integers"], whole["integers"])
    for name in ("floats", "doubles"):
        np.testing.assert_allclose(merged[name], whole[name], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("method", ["auto", "naive", "entropy", "percentile", "mse"])
def test_split_and_order_change_no_range(model, whole_and_merged, method, tmp_path):
    texts = []
    for statistics in whole_and_merged:
        requant.quantize(
            model, statistics=statistics, method=method, save_ranges=tmp_path / "r.json"
        )
        texts.append((tmp_path / "r.json").read_text())
    assert "relu3_output" in texts[0]
    assert texts[0] == texts[1]
