"""The random operators, whose numbers follow from their seeds alone."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper

import requant
from export_support import export
from onnx_support import floats, load, make_model, node, run, run_onnxruntime
from test_transformers import sqnr

X = {"x": np.zeros((200, 250), np.float32)}
OPEN = {"x": ("rows", "columns")}


def distance(values, cumulative):
    """Kolmogorov and Smirnov's, times the root of the count. One in 1000 samples passes 1.95."""
    shares = cumulative(np.sort(values, axis=None).astype(np.float64))
    return np.abs(shares - np.arange(values.size) / values.size).max() * values.size**0.5


def normal_below(x):
    return (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


@pytest.mark.parametrize(
    ("draw", "cumulative"),
    [
        (node("RandomNormalLike", "x"), normal_below),
        (
            node("RandomNormal", "", shape=[200, 250], mean=3.0, scale=0.5),
            lambda x: normal_below((x - 3) * 2),
        ),
        (node("RandomUniformLike", "x", dtype=TensorProto.DOUBLE), lambda x: x),
        (node("RandomUniform", "", shape=[200, 250], low=-1.0, high=3.0), lambda x: (x + 1) / 4),
    ],
)
def test_distributions(draw, cumulative):
    proto = make_model(draw, X)
    model = load(proto)
    y = run(model, X)["y"]
    expected = run_onnxruntime(proto, X)["y"]
    assert (y.shape, y.dtype) == (expected.shape, expected.dtype)
    assert distance(y, cumulative) < 1.95
    for a, b in [(y[1:], y[:-1]), (y[:, 1:], y[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015

    written = export(model)
    assert [value.name for value in written.graph.input] == ["x"]
    assert distance(run_onnxruntime(written, X)["y"], cumulative) < 1.95
    np.testing.assert_array_equal(run(load(written), X)["y"], y)


def test_bernoulli():
    chances = np.float32([0, 0.1, 0.7, 1])
    feed = {"x": np.tile(chances, (10_000, 1))}
    hits = run(load(make_model(node("Bernoulli", "x"), feed)), feed)["y"].mean(0)
    assert (hits[0], hits[3]) == (0, 1)
    np.testing.assert_allclose(hits, chances, atol=0.015)


def test_multinomial():
    chances = np.float32([[0.2, 0, 0.7, 0.1], [0.5, 0.25, 0, 0.25]])
    with np.errstate(divide="ignore"):
        feed = {"x": np.log(chances) + 3}
    model = load(make_model(node("Multinomial", "x", sample_size=10_000), feed))
    for y in (run(model, feed)["y"], run_onnxruntime(export(model), feed)["y"]):
        assert (y.shape, y.dtype) == ((2, 10_000), np.int32)
        shares = np.array([np.bincount(row, minlength=4) for row in y]) / 10_000
        np.testing.assert_allclose(shares, chances, atol=0.015)
        assert np.all(shares[chances == 0] == 0)


def test_the_numbers_follow_from_the_seeds_and_the_indices(tmp_path):
    nodes = [node("RandomNormalLike", "x", name) for name in "ab"]
    nodes += [node("RandomNormalLike", "x", name, seed=1.0) for name in "cd"]
    model = load(make_model(nodes, X, outputs=list("abcd"), shapes=OPEN))
    assert model.outputs[0].shape == (None, None)
    session = requant.Session(model, threads=3)
    first = session.run(X)
    stored = requant.load(model.save(tmp_path / "m-symbol.json")[0])
    for again in (session.run(X), run(model, X), run(stored, X)):
        np.testing.assert_array_equal(again["a"], first["a"])
    np.testing.assert_array_equal(session.run({"x": X["x"][:3, :7]})["a"], first["a"][:3, :7])
    np.testing.assert_array_equal(first["c"], first["d"])
    other = session.run(X | {"requant_seed": np.array(1)})
    drawn = [first["a"], first["b"], first["c"], other["a"], other["b"], other["c"]]
    assert np.abs(np.corrcoef([y.ravel() for y in drawn]) - np.eye(6)).max() < 0.02


def test_the_numbers_are_splitmix64s_on_any_cpu():
    def mix(state, number):
        bits = (state + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    key = mix(mix(0, int(np.float32(5).view(np.uint32))), 9)
    expected = [[(mix(mix(key, i), j) % 2**23 + 0.5) / 2**23 for j in range(3)] for i in range(2)]
    model = load(make_model(node("RandomUniform", "", shape=[2, 3], seed=5.0), {}))
    np.testing.assert_array_equal(run(model, {"requant_seed": np.array(9)})["y"], expected)


def test_a_model_and_its_int8_form_draw_the_same_noise():
    nodes = [
        node("MatMul", "x w", "mean"),
        node("RandomNormalLike", "mean", "noise"),
        node("Add", "mean noise", "code"),
        node("MatMul", "code w"),
    ]
    feed, shapes = {"x": floats(16, 64, seed=1)}, {"x": ("batch", 64)}
    model = load(make_model(nodes, feed, {"w": floats(64, 64) / 8}, shapes=shapes))
    int8 = requant.quantize(model, floats(256, 64))
    assert len(int8.summary().int8_layers) == 2
    assert sqnr(run(model, feed)["y"], run(int8, feed)["y"]) > 30
    assert requant.compare(model, int8, feed).outputs[0].sqnr_db > 30


def noise_in(op_type):
    """Three steps, each of which gives a row of noise."""
    value = helper.make_tensor_value_info
    nodes, outputs = [node("RandomNormal", "", "row", shape=[4000])], [value("row", 1, [4000])]
    feed = {"x": np.zeros(3, np.float32)}
    if op_type == "Scan":
        body = helper.make_graph(nodes, "body", [value("element", 1, [])], outputs)
        return make_model(node("Scan", "x", body=body, num_scan_inputs=1), feed), feed
    inputs = [value("step", TensorProto.INT64, []), value("on", TensorProto.BOOL, [])]
    nodes.append(node("Identity", "on", "still_on"))
    outputs.insert(0, value("still_on", TensorProto.BOOL, []))
    body = helper.make_graph(nodes, "body", inputs, outputs)
    return make_model(node("Loop", "count -", body=body), feed, {"count": np.int64(3)}), feed


def test_each_iteration_of_a_loop_has_its_own_numbers():
    proto, feed = noise_in("Loop")
    model = load(proto)
    written = export(model)
    y = run(model, feed)["y"]
    np.testing.assert_array_equal(run(load(written), feed)["y"], y)
    for rows in (y, run_onnxruntime(written, feed)["y"]):
        assert np.abs(np.corrcoef(rows) - np.eye(3)).max() < 0.08


def test_noise_in_a_scan_is_refused():
    with pytest.raises(requant.Error, match="random operators in a Scan are not supported"):
        load(noise_in("Scan")[0])
