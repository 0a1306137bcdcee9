"""What spreading work over processes rests on: statistics that add up, and pickles."""

import copy
import functools
import operator
import pickle

import numpy as np
import onnx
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


def test_pickled_statistics_give_the_same_model(model, whole_and_merged, saved_bytes):
    statistics = whole_and_merged[0]
    copied_model, copied = pickle.loads(pickle.dumps((model, statistics)))
    assert copied.samples == 24
    expected = saved_bytes(requant.quantize(model, statistics=statistics))
    assert saved_bytes(requant.quantize(copied_model, statistics=copied)) == expected


@pytest.mark.parametrize("target", ["requant", "mxnet"])
def test_a_pickled_model_keeps_its_target(model, calib, target, saved_bytes):
    int8 = requant.quantize(model, calib, target=target)
    assert saved_bytes(pickle.loads(pickle.dumps(int8))) == saved_bytes(int8)


def test_a_pickled_model_keeps_what_onnx_declares(model, tmp_path):
    model.save(tmp_path / "a.onnx")
    proto = onnx.load(tmp_path / "a.onnx")
    for tensor in (proto.graph.input[0], proto.graph.output[0]):
        tensor.type.tensor_type.shape.dim[0].dim_param = "pictures"
    onnx.save(proto, tmp_path / "a.onnx")
    copy.deepcopy(requant.load(tmp_path / "a.onnx")).save(tmp_path / "b.onnx")
    graph = onnx.load(tmp_path / "b.onnx").graph
    assert (graph.input, graph.output) == (proto.graph.input, proto.graph.output)


def test_a_damaged_or_later_pickle_is_refused(int8):
    restore, (stored,) = int8.__reduce__()
    flipped = stored[:-1] + bytes([stored[-1] ^ 1])
    for damaged in (b"", stored[:20], stored[:-1], stored[1:], flipped):
        with pytest.raises(requant.Error, match="is damaged"):
            restore(damaged)
    with pytest.raises(requant.Error, match="format version 2"):
        restore(stored[:8] + b"\2" + stored[9:])
