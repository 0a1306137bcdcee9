"""The operators that ONNX Runtime's optimizer and quantizer write for transformers."""

import numpy as np
import pytest
from onnx import TensorProto

import requant
from export_support import check_export
from onnx_support import assert_same, floats, load, make_model, node, run, run_onnxruntime
from test_transformers import sqnr

BATCH, TOKENS, PAST, HEADS, WIDTH = 2, 5, 3, 4, 16
HIDDEN = HEADS * WIDTH
X = floats(BATCH, TOKENS, HIDDEN)
PROJECTION = {"w": floats(HIDDEN, 3 * HIDDEN) / 8, "b": floats(3 * HIDDEN) / 4}
ANGLES = np.arange(32)[:, None] * np.logspace(0, -2, WIDTH // 2)
TABLES = {"cos": np.float32(np.cos(ANGLES)), "sin": np.float32(np.sin(ANGLES))}


def fused(op_type, inputs, outputs="y", **attributes):
    return node(op_type, inputs, outputs, domain="com.microsoft", **attributes)


def int32(values):
    return np.array(values, np.int32)


def check_fused(nodes, feed, constants=None, *, real=None, tmp_path=None):
    """Holds the model and its written forms to ONNX Runtime, with every extent open.

    `real` gives, for an output, the part of it that is specified.
    """
    shapes = {name: [None] * x.ndim for name, x in feed.items()}
    proto = make_model(nodes, feed, constants, shapes=shapes)
    for output in proto.graph.output:
        if output.name == "scores":  # ONNX Runtime infers no type for it.
            output.type.tensor_type.elem_type = TensorProto.FLOAT
    expected = run_onnxruntime(proto, feed)
    model = load(proto)
    actual = run(model, feed)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert actual[name].shape == value.shape, name
        part = (real or {}).get(name, ...)
        assert_same(actual[name][part], value[part], atol=2e-5, name=name)
    check_export(model, feed, atol=2e-5)
    if tmp_path:
        path, _ = model.save(tmp_path / "m-symbol.json")
        for name, value in run(requant.load(path), feed).items():
            np.testing.assert_array_equal(value, actual[name])
    return model


def masks(keys):
    by_key = int32(np.arange(keys) < [[keys], [keys - 2]])
    by_query = int32(floats(BATCH, TOKENS, keys) > -0.5)
    by_query[..., 0] = 1
    return {
        "ends": int32([keys, 2]),
        "spans": int32([keys, keys - 1, 1, 0]),
        "keys": by_key,
        "queries": by_query,
    }


@pytest.mark.parametrize("mask", [None, "ends", "spans", "keys", "queries"])
@pytest.mark.parametrize(("past", "causal"), [(0, 0), (0, 1), (PAST, 1)])
def test_attention(mask, past, causal, tmp_path):
    feed = {"x": X} | ({"mask": masks(past + TOKENS)[mask]} if mask else {})
    feed |= {"past": floats(2, BATCH, HEADS, past, WIDTH)} if past else {}
    inputs = f"x w b {'mask' if mask else '-'} {'past' if past else '-'}"
    attention = fused("Attention", inputs, "y present", num_heads=HEADS, unidirectional=causal)
    # The first query of the first span sees only a hidden key.
    real = {"y": np.s_[:, 1:]} if mask == "spans" and causal else None
    model = check_fused(attention, feed, PROJECTION, real=real, tmp_path=tmp_path)
    assert model.summary().operators["_requant_attention"] == 1


def test_attention_with_unequal_widths_a_bias_and_a_mild_mask():
    attributes = {"qkv_hidden_sizes": [48, 48, 96], "scale": 0.4, "mask_filter_value": -2.0}
    feed = {"x": X, "mask": masks(TOKENS)["keys"], "bias": floats(1, HEADS, TOKENS, TOKENS)}
    attention = fused("Attention", "x w b mask - bias", num_heads=HEADS, **attributes)
    check_fused(attention, feed, PROJECTION)


@pytest.mark.parametrize("by_channel", [False, True])
def test_quantized_attention_runs_in_int8(by_channel):
    scale = np.float32(np.linspace(1, 2, 3 * HIDDEN) if by_channel else 1) / 300
    constants = {
        "w": np.int8(np.clip(floats(HIDDEN, 3 * HIDDEN) * 20, -63, 63)),
        "b": PROJECTION["b"],
        "scale": scale,
        "zero": np.zeros_like(scale, np.int8),
    }
    inputs = "codes w b step scale mask offset zero past"
    nodes = [
        node("DynamicQuantizeLinear", "x", "codes step offset"),
        fused("QAttention", inputs, "y present", num_heads=HEADS, unidirectional=1),
    ]
    feed = {"x": X, "mask": masks(PAST + TOKENS)["keys"]}
    feed["past"] = floats(2, BATCH, HEADS, PAST, WIDTH)
    proto = make_model(nodes, feed, constants)
    model = load(proto)
    assert (len(model.summary().int8_layers), model.summary().float_layers) == (1, [])
    for name, expected in run_onnxruntime(proto, feed).items():
        assert_same(run(model, feed)[name], expected, atol=1e-4)


@pytest.mark.parametrize("mask", [None, "ends", "keys", "queries"])
@pytest.mark.parametrize(("past", "causal"), [(0, 0), (0, 1), (PAST, 1)])
def test_multi_head_attention(mask, past, causal):
    feed = {name: floats(BATCH, TOKENS, HIDDEN, seed=i) for i, name in enumerate("qkv")}
    feed |= {"mask": masks(past + TOKENS)[mask]} if mask else {}
    feed["bias"] = floats(BATCH, 1, TOKENS, past + TOKENS)
    if past:
        feed |= {f"past_{n}": floats(BATCH, HEADS, past, WIDTH, seed=ord(n)) for n in "kv"}
    inputs = f"q k v b {'mask' if mask else '-'} bias" + (" past_k past_v" if past else "")
    attention = fused(
        "MultiHeadAttention", inputs, "y keys values", num_heads=HEADS, unidirectional=causal
    )
    check_fused(attention, feed, {"b": PROJECTION["b"]})


@pytest.mark.parametrize("by_heads", [False, True])
def test_cross_attention(by_heads):
    shape = (BATCH, HEADS, 7, WIDTH) if by_heads else (BATCH, 7, HIDDEN)
    feed = {"q": X, "k": floats(*shape), "v": floats(*shape, seed=1)}
    outputs = "y" if by_heads else "y keys values scores"
    attention = fused("MultiHeadAttention", "q k v b", outputs, num_heads=HEADS)
    check_fused(attention, feed, {"b": PROJECTION["b"]})


# Tokens in the run, the cache's length, and each sample's length after the run.
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "padded_prompt": (5, 0, [5, 3]),
    "token": (1, 6, [7, 4]),
    "further_prompt": (3, 4, [7]),
    "token_in_fixed_cache": (1, 12, [7, 4]),
    "prompt_in_fixed_cache": (5, 12, [5, 5]),
}


def grouped(step, *, packed=False, more=(), **attributes):
    """The node, its feed, and the parts of its outputs that are not padding."""
    tokens, cache, lengths = STEPS[step]
    batch, ends = len(lengths), np.array(lengths)[:, None]
    widths = {"q": HIDDEN * 2} if packed else {"q": HIDDEN, "k": HIDDEN // 2, "v": HIDDEN // 2}
    feed = {n: floats(batch, tokens, width, seed=ord(n)) for n, width in widths.items()}
    feed |= {f"past_{n}": floats(batch, 2, cache, WIDTH, seed=ord(n)) for n in "kv"}
    feed |= {"last": int32(lengths) - 1, "total": int32(max(lengths))}
    given = {
        "positions": np.maximum(ends - tokens, 0)
        + np.arange(tokens)
        + np.arange(2, 2 + batch)[:, None],
        "bias": floats(batch, HEADS, tokens, max(lengths)),
        "sinks": floats(HEADS),
    }
    feed |= {name: given[name] for name in more}
    inputs = f"q {'- -' if packed else 'k v'} past_k past_v last total "
    inputs += "cos sin " if attributes.get("do_rotary") else "- - "
    inputs += " ".join(name if name in more else "-" for name in given)
    attention = fused(
        "GroupQueryAttention",
        inputs,
        "y keys values",
        num_heads=HEADS,
        kv_num_heads=2,
        **attributes,
    )
    cached = np.repeat((np.arange(max(cache, *lengths)) < ends)[:, None], 2, axis=1)
    return attention, feed, {"y": np.arange(tokens) < ends, "keys": cached, "values": cached}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "do_rotary": 1, "scale": 0.3},
        {"do_rotary": 1, "rotary_interleaved": 1, "more": ["positions"]},
        {"local_window_size": 2, "softcap": 1.5, "more": ["bias"]},
        {"smooth_softmax": 1},
        {"more": ["sinks"]},
        {"causal": 0},
    ],
    ids=["plain", "packed", "positions", "window", "smooth", "sinks", "both_ways"],
)
def test_group_query_attention(step, options, tmp_path):
    attention, feed, real = grouped(step, **options)
    tables = TABLES if options.get("do_rotary") else None
    check_fused(attention, feed, tables, real=real, tmp_path=tmp_path)


def test_grouped_heads_are_normalized_before_they_turn():
    attention, feed, _ = grouped("token", do_rotary=1)
    constants = TABLES | {"q_gain": floats(WIDTH), "k_gain": floats(WIDTH, seed=1)}
    normal = dict(feed)
    for name in "qk":
        heads = feed[name].reshape(BATCH, 1, -1, WIDTH)
        heads = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + 1e-6)
        normal[name] = (heads * constants[f"{name}_gain"]).reshape(feed[name].shape)
    expected = run_onnxruntime(make_model(attention, feed, TABLES), normal)["y"]
    attention.input.extend(["", "", "q_gain", "k_gain"])
    assert_same(run(load(make_model(attention, feed, constants)), feed)["y"], expected)


def test_what_lies_past_the_tokens_of_a_fixed_cache_is_not_read():
    attention, feed, _ = grouped("prompt_in_fixed_cache")
    model = load(make_model(attention, feed))
    unset = feed | {name: np.full_like(feed[name], np.nan) for name in ("past_k", "past_v")}
    np.testing.assert_array_equal(run(model, unset)["y"], run(model, feed)["y"])


def test_a_length_past_the_cache_is_refused():
    attention, feed, _ = grouped("token")
    with pytest.raises(requant.Error, match="1 positions from 9 on do not fit into a cache of 7"):
        run(load(make_model(attention, feed)), feed | {"last": int32([9, 3])})


@pytest.mark.parametrize("positions", [np.array([4]), np.arange(10).reshape(2, 5)[::-1] * 3])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        (X.shape, {}),
        (X.shape, {"num_heads": 2, "rotary_embedding_dim": WIDTH, "interleaved": 1}),
        ((BATCH, HEADS, TOKENS, WIDTH), {}),
    ],
)
def test_rotary_embedding(shape, attributes, positions):
    rotary = fused("RotaryEmbedding", "x positions cos sin", **attributes)
    check_fused(rotary, {"x": floats(*shape), "positions": positions}, TABLES)


def test_a_position_past_the_tables_is_refused():
    feed = {"x": X, "positions": np.array([30])}
    model = load(make_model(fused("RotaryEmbedding", "x positions cos sin"), feed, TABLES))
    with pytest.raises(requant.Error, match="32"):
        run(model, feed)


EMBEDDINGS = {
    "words": floats(50, HIDDEN),
    "places": floats(16, HIDDEN),
    "segments": floats(2, HIDDEN),
    "gamma": floats(HIDDEN) / 8 + 1,
    "beta": floats(HIDDEN, seed=1) / 8,
}


def sentences(lengths, tokens, seed=0):
    ids = np.random.default_rng(seed).integers(0, 50, (len(lengths), tokens), np.int32)
    return {"ids": ids, "kinds": ids % 2, "mask": int32(np.arange(tokens) < np.c_[lengths])}


@pytest.mark.parametrize(
    "inputs",
    [
        "ids kinds words places segments gamma beta mask",
        "ids - words places - gamma beta - order",
    ],
)
def test_embeddings(inputs):
    feed = sentences([5, 3], 5) | {"order": int32([[4, 0, 9, 2, 2]])}
    check_fused(fused("EmbedLayerNormalization", inputs, "y lengths sum"), feed, EMBEDDINGS)


def test_quantized_embeddings():
    constants = {}
    for index, (name, values) in enumerate(EMBEDDINGS.items()):
        step, zero = np.float32(0.03 + index / 500), np.uint8(120 + index)
        codes = np.uint8(np.clip(values / step + zero, 0, 255))
        constants |= {name: codes, f"{name}_step": step, f"{name}_zero": zero}
    lists = [" ".join(name + end for name in EMBEDDINGS) for end in ("", "_step", "_zero")]
    inputs = f"ids kinds {lists[0]} mask {lists[1]} {lists[2]}"
    embed = fused("QEmbedLayerNormalization", inputs, "y lengths", epsilon=1e-5)
    check_fused(embed, sentences([5, 3], 5), constants)


def encoder():
    nodes = [
        fused("EmbedLayerNormalization", f"ids kinds {' '.join(EMBEDDINGS)} mask", "x lengths"),
        fused("Attention", "x w b lengths", "h", num_heads=HEADS, name="attention"),
        node("MatMul", "h out", "o", name="dense"),
        fused("SkipLayerNormalization", "o x gamma beta"),
    ]
    feed = sentences([3], 3)
    constants = EMBEDDINGS | PROJECTION | {"out": floats(HIDDEN, HIDDEN) / 8}
    return make_model(nodes, feed, constants, shapes=dict.fromkeys(feed, ("batch", "tokens")))


def test_shapes_behind_fused_attention_are_proved():
    [output] = load(encoder()).outputs
    assert output.shape == (None, None, HIDDEN)


@pytest.mark.parametrize("target", ["requant", "onnx"])
def test_a_fused_encoder_quantizes_and_its_padding_is_found(target):
    model = load(encoder())
    int8 = requant.quantize(model, [sentences([12, 7, 3, 9] * 8, 12)], target=target)
    assert int8.summary().int8_layers == ["attention", "dense"]
    feed = sentences([4, 11, 2, 6], 11, seed=1)
    expected, actual = run_onnxruntime(encoder(), feed)["y"], run(int8, feed)["y"]
    real = sqnr(expected[feed["mask"] == 1], actual[feed["mask"] == 1])
    assert real > 28
    [output] = requant.compare(model, int8, feed, batch_size=4).outputs
    assert output.sqnr_db == pytest.approx(real, abs=0.01)
    assert abs(sqnr(expected, actual) - real) > 0.02


def test_a_quantized_decoder_gives_the_same_at_once_as_token_by_token():
    inputs = "qkv - - past_k past_v last total cos sin"
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
    nodes = [
        node("MatMul", "x w", "qkv"),
        fused("GroupQueryAttention", inputs, "h keys values", **attributes),
        node("MatMul", "h out"),
    ]
    constants = TABLES | {"w": floats(HIDDEN, 2 * HIDDEN) / 8, "out": floats(HIDDEN, HIDDEN) / 8}

    def step(x, keys=None, values=None):
        empty = np.zeros((len(x), 2, 0, WIDTH), np.float32)
        past = (
            {"past_k": empty, "past_v": empty}
            if keys is None
            else {"past_k": keys, "past_v": values}
        )
        total = past["past_k"].shape[2] + x.shape[1]
        return {"x": x, **past, "last": int32([total - 1] * len(x)), "total": int32(total)}

    cache = ("batch", 2, "past", WIDTH)
    shapes = {"x": ("batch", "tokens", HIDDEN), "past_k": cache, "past_v": cache, "last": ["batch"]}
    proto = make_model(nodes, step(X), constants, shapes=shapes, outputs=["y", "keys", "values"])
    int8 = requant.quantize(load(proto), [step(floats(16, 12, HIDDEN, seed=i)) for i in range(2)])
    assert len(int8.summary().int8_layers) == 2
    expected = run_onnxruntime(proto, step(X))["y"]
    assert sqnr(expected, run(int8, step(X))["y"]) > 28
    state, results = {}, []
    for token in range(TOKENS):
        state = run(int8, step(X[:, token : token + 1], **state))
        results.append(state.pop("y"))
    assert sqnr(run(int8, step(X))["y"], np.concatenate(results, 1)) > 35


def test_a_stateful_session_finds_the_width_of_a_cache_that_the_file_leaves_open():
    attention, feed, _ = grouped("token", do_rotary=1)
    feed |= {name: feed[name][:, :, :0] for name in ("past_k", "past_v")}
    feed |= {"last": int32([0] * BATCH), "total": int32(1)}
    shapes = dict.fromkeys(("past_k", "past_v"), ("batch", 2, "past", "width"))
    proto = make_model(attention, feed, TABLES, shapes=shapes)
    session = requant.StatefulSession(load(proto), {"past_k": "keys", "past_v": "values"})
    actual = session.run({name: x for name, x in feed.items() if name not in shapes})
    expected = run_onnxruntime(proto, feed)
    assert_same(actual["y"], expected["y"])
    assert_same(session.state["past_k"], expected["keys"])


@pytest.mark.parametrize(
    ("attention", "words"),
    [
        (fused("Attention", "x w b", num_heads=HEADS, do_rotary=1), "do_rotary is not supported"),
        (fused("Attention", "x w b", num_heads=0), "0 heads"),
        (fused("MultiHeadAttention", "x", num_heads=HEADS), "packing"),
        (fused("GroupQueryAttention", "x", num_heads=4, kv_num_heads=3), "multiple of"),
    ],
)
def test_refusals(attention, words):
    with pytest.raises(requant.Error, match=words):
        load(make_model(attention, {"x": X}, PROJECTION))
