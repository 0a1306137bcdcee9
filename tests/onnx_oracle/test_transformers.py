"""Masks, padding and changing shapes."""

from pathlib import Path

import numpy as np
import pytest

import requant
from export_support import check_export
from onnx_support import floats, load, make_model, node, run, run_onnxruntime

METHODS = ["auto", "naive", "entropy", "percentile", "mse", "none"]
WIDTH, HEADS = 32, 4


def dense(weight):
    feed = {"x": np.zeros((1, len(weight)), np.float32)}
    shapes = {"x": ("rows", len(weight))}
    return load(make_model(node("MatMul", "x w"), feed, {"w": weight}, shapes=shapes))


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


@pytest.mark.parametrize("mode", ["smart", "full"])
@pytest.mark.parametrize("hidden", [-np.inf, -3.4e38, -10000])
def test_a_mask_enters_no_range(hidden, mode):
    feed = {"x": np.float32([[1, 2, 3, 4]]), "mask": np.float32([[0, 0, 0, hidden]])}
    nodes = [node("MatMul", "x w", "a"), node("Add", "a mask", "b"), node("Softmax", "b")]
    model = load(make_model(nodes, feed, {"w": np.eye(4, dtype=np.float32)}))
    int8 = requant.quantize(model, [feed], mode=mode)
    assert len(int8.summary().int8_layers) == 1
    np.testing.assert_allclose(run(int8, feed)["y"], [[0.090, 0.245, 0.665, 0]], atol=0.02)


def padded(lengths, tokens, filler=0.0, seed=0):
    x = np.full((len(lengths), tokens, WIDTH), filler, np.float32)
    for sample, length in enumerate(lengths):
        x[sample, :length] = floats(length, WIDTH, seed=seed + sample)
    return {"x": x, "keep": np.arange(tokens) < np.array(lengths)[:, None]}


def encoder(masks_by_where=False):
    """One layer of self-attention and one of GELU, as exporters spell them."""
    constants = {f"w{name}": floats(WIDTH, WIDTH, seed=i) / 5 for i, name in enumerate("qkvof")}
    constants |= {
        "split": [0, 0, HEADS, -1],
        "join": [0, 0, -1],
        "axes": [1, 2],
        "zero": np.float32(0),
        "huge": np.float32(-1e9),
        "ones": np.ones(WIDTH, np.float32),
    }
    nodes = []
    for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Reshape", f"{name}0 split", f"{name}1"),
            node("Transpose", f"{name}1", name, perm=order),
        ]
    masking = [node("Where", "keys zero huge", "mask"), node("Add", "scores mask", "logits")]
    nodes += [
        node("MatMul", "q k", "scores"),
        node("Unsqueeze", "keep axes", "keys"),
        *([node("Where", "keys scores huge", "logits")] if masks_by_where else masking),
        node("Softmax", "logits", "shares"),
        node("MatMul", "shares v", "heads"),
        node("Transpose", "heads", "by_token", perm=[0, 2, 1, 3]),
        node("Reshape", "by_token join", "joined"),
        node("MatMul", "joined wo", "attended"),
        node("LayerNormalization", "attended ones", "normal"),
        node("Gelu", "normal", "active"),
        node("MatMul", "active wf"),
    ]
    shapes = {"x": ("batch", "tokens", WIDTH), "keep": ("batch", "tokens")}
    return make_model(nodes, padded([3], 3), constants, shapes=shapes, opset=20)


@pytest.mark.parametrize("masks_by_where", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_padding_enters_no_range(method, masks_by_where):
    proto = encoder(masks_by_where)
    batches = [padded([9, 5, 2], 9, filler=100, seed=10 * seed) for seed in range(7)]
    int8 = requant.quantize(load(proto), batches, method=method)
    summary = int8.summary()
    assert (len(summary.int8_layers), summary.float_layers) == (5, [])
    assert summary.operators["_requant_row_matmul"] == 2
    assert summary.cpu_dependent_nodes == summary.batch_dependent_nodes == []

    feed = padded([11, 6], 11, filler=100, seed=99)
    expected = run_onnxruntime(proto, feed)["y"]
    # With the filler in a range, the data would have one or two bits.
    assert sqnr(expected[feed["keep"]], run(int8, feed)["y"][feed["keep"]]) > 20


@pytest.mark.parametrize("method", ["auto", "naive", "none"])
@pytest.mark.parametrize("length", [5, 8, 13, 53])
def test_a_sentence_ignores_what_pads_it(method, length):
    int8 = requant.quantize(load(encoder()), [padded([8, 8], 8)], method=method)
    alone = run(int8, padded([length], length))["y"][0]
    for tokens in (64, 59):
        together = run(int8, padded([length, tokens], tokens, filler=50))["y"]
        np.testing.assert_array_equal(together[0, :length], alone)


def test_a_mask_that_hid_nothing_leaves_no_layer_in_float():
    int8 = requant.quantize(load(encoder()), [padded([8] * 8, 8)], target="onnx")
    assert int8.summary().float_layers == []


def test_padding_enters_no_verdict():
    model = load(encoder())
    int8 = requant.quantize(model, [padded([8] * 8, 8)], method="naive")
    feed = padded([3, 9, 5, 4] * 2, 12, filler=100, seed=50)
    expected, actual = (run(each, feed)["y"] for each in (model, int8))
    real = sqnr(expected[feed["keep"]], actual[feed["keep"]])
    assert abs(sqnr(expected, actual) - real) > 1
    [output] = requant.compare(model, int8, feed, batch_size=3).outputs
    assert output.sqnr_db == pytest.approx(real, abs=0.05)


def test_an_array_is_cut_along_the_axis_that_is_named_batch():
    feed = {"x": floats(5, 12, 4)}
    nodes, shapes = node("CumSum", "x axis"), {"x": ("time", "batch_size", 4)}
    along_time = load(make_model(nodes, feed, {"axis": np.int64(0)}, shapes=shapes))
    along_features = load(make_model(nodes, feed, {"axis": np.int64(2)}, shapes=shapes))
    result = requant.compare(along_time, along_features, feed)
    assert result.samples == 12
    expected = sqnr(feed["x"].cumsum(0), feed["x"].cumsum(2))
    assert result.outputs[0].sqnr_db == pytest.approx(expected, abs=0.01)


def test_the_queries_of_another_sequence_are_no_padding():
    feed = padded([4], 8) | {
        "q": floats(1, 8, WIDTH, seed=1) * np.repeat([1, 8], 4)[:, None].astype(np.float32)
    }
    nodes = [
        node("MatMul", "q w", "queries"),
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "queries keys", "scores"),
        node("Where", "keep scores huge", "logits"),
        node("Softmax", "logits"),
    ]
    constants = {"w": floats(WIDTH, WIDTH) / 50, "huge": np.float32(-1e9)}
    model = load(make_model(nodes, feed, constants, outputs=["queries", "y"]))
    int8 = requant.quantize(model, [feed], method="naive")
    assert sqnr(run(model, feed)["queries"], run(int8, feed)["queries"]) > 30


def test_ranges_by_row_can_be_written_as_onnx():
    int8 = requant.quantize(load(encoder()), method="none")
    check_export(int8, padded([5, 3], 5), padded([7], 7), atol=0.1)


def test_a_large_embedding_has_a_range_for_each_row():
    table = floats(1100, 64) * np.logspace(-3, 3, 1100, dtype=np.float32)[:, None]
    feed = {"ids": np.array([[0, 500, 1099]])}
    int8 = requant.quantize(load(make_model(node("Gather", "w ids"), feed, {"w": table})), [feed])
    assert int8.summary().parameter_bytes < 0.3 * table.nbytes
    rows = table[feed["ids"]]
    half_steps = np.abs(rows).max(-1, keepdims=True) / 127 / 2
    assert np.all(np.abs(run(int8, feed)["y"] - rows) <= half_steps * 1.001)


@pytest.mark.parametrize("method", ["naive", "none"])
def test_each_shape_gives_the_bits_of_a_fresh_session(method):
    x = floats(200, 256)
    int8 = requant.quantize(dense(floats(256, 256)), [x], method=method)
    expected = {rows: run(int8, {"x": x[:rows]})["y"] for rows in range(1, 201)}
    session = requant.Session(int8)
    for rows in np.random.default_rng(0).permutation(2 * list(expected)):
        np.testing.assert_array_equal(session.run({"x": x[:rows]})["y"], expected[rows])


@pytest.mark.parametrize("method", METHODS)
def test_a_sample_ignores_its_batch(method):
    both = np.float32([[0.1, 1], [100, 100]])
    int8 = requant.quantize(dense(np.eye(2, dtype=np.float32)), [both], method=method)
    assert len(int8.summary().int8_layers) == 1
    alone = run(int8, {"x": both[:1]})["y"]
    np.testing.assert_array_equal(run(int8, {"x": both})["y"][:1], alone)
    if method == "none":
        np.testing.assert_allclose(alone, both[:1], atol=0.01)


def cached_attention():
    """A model and its data, for which an earlier version gathered the stored statistics."""
    x = np.float32(np.arange(48).reshape(2, 3, 8) % 7 - 3) / 4
    feed = {"x": x, "mask": np.ones((2, 1, 3, 5), bool), "past": x[:, :2].reshape(2, 2, 2, 4)}
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    nodes = [
        node("MatMul", "x w", "q"),
        node("Attention", "q x x mask past past", "a k v", is_causal=1, scale=0.3, **heads),
        node("Attention", "a a a bias", "b", softcap=2.5, **heads),
        node("Attention", "k k v", "c"),
        node("MatMul", "b w"),
    ]
    constants = {"w": np.float32(np.arange(64).reshape(8, 8) % 5 - 2) / 4, "bias": x[0, :, :3]}
    return make_model(nodes, feed, constants, outputs=["y", "c"], opset=23), feed


def test_stored_statistics_still_fit_a_model_with_attention():
    proto, feed = cached_attention()
    stored = Path(__file__).parents[1] / "python/stored/statistics_3_attention.npz"
    int8 = requant.quantize(
        load(proto), statistics=requant.Calibration.load(stored), method="naive", mode="full"
    )
    assert sqnr(run_onnxruntime(proto, feed)["y"], run(int8, feed)["y"]) > 20
