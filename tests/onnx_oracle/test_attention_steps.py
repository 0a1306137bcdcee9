"""A session runs attention, rotary positions and RMS norms as one step each."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import requant
from onnx_support import check, floats, load, make_model, node, run, run_onnxruntime

HEADS, SHARED, WIDTH = 6, 2, 8
HIDDEN = HEADS * WIDTH
F = np.float32


def extents(tensor, *axes):
    nodes = [node("Shape", tensor, f"{tensor}_shape")]
    return nodes + [node("Gather", f"{tensor}_shape i{axis}", f"{tensor}_{axis}") for axis in axes]


def rotated(name):
    return [
        node("Slice", f"{name} i0 half i3", f"{name}_low"),
        node("Slice", f"{name} half end i3", f"{name}_high"),
        node("Neg", f"{name}_high", f"{name}_minus"),
        node("Concat", f"{name}_minus {name}_low", f"{name}_swapped", axis=-1),
        node("Mul", f"{name} cos", f"{name}_a"),
        node("Mul", f"{name}_swapped sin", f"{name}_b"),
        node("Add", f"{name}_a {name}_b", f"{name}_turned"),
    ]


def repeated(name, axis):
    b, h, t, d = (f"{name}_{i}" for i in range(4))
    five = f"{b} {h} group {t} {d}" if axis == 2 else f"{b} group {h} {t} {d}"
    return [
        *extents(name, 0, 1, 2, 3),
        node("Unsqueeze", f"{name} i{axis}", f"{name}_lifted"),
        node("Concat", five, f"{name}_five", axis=0),
        node("Expand", f"{name}_lifted {name}_five", f"{name}_copies"),
        node("Concat", f"{b} heads {t} {d}", f"{name}_four", axis=0),
        node("Reshape", f"{name}_copies {name}_four", f"{name}_all"),
    ]


def step(x, past=None):
    """The feed for tokens that follow the `present` outputs of `past`."""
    empty = np.zeros((len(x), SHARED, 0, WIDTH), F)
    keys, values = (past["present_k"], past["present_v"]) if past else (empty, empty)
    own = keys.shape[2] + np.arange(x.shape[1])[:, None]
    angles = own * np.tile(0.5 ** np.arange(WIDTH // 2), 2)
    seen = np.arange(own[-1, 0] + 1) <= own
    tables = {"cos": F(np.cos(angles)), "sin": F(np.sin(angles)), "seen": seen}
    return {"x": x, "past_k": keys, "past_v": values, **tables}


def decoder(*, repeat_axis=2, softmax_axis=-1, also=()):
    """A layer of Llama, as optimum exports it."""
    constants = {f"i{i}": [i] for i in range(4)} | {
        "half": [WIDTH // 2],
        "end": [2**63 - 1],
        "group": [HEADS // SHARED],
        "heads": [HEADS],
        "split": [-1, WIDTH],
        "rest": [-1],
        "two": F(2),
        "one": F(1),
        "zero": F(0),
        "eps": F(1e-5),
        "root": F(WIDTH**-0.25),
        "hidden": F(-np.inf),
        "gamma": 1 + floats(HIDDEN) / 4,
        "wo": floats(HIDDEN, HIDDEN) / 7,
    }
    nodes = [
        node("MatMul", "x wo", "e"),
        node("Pow", "e two", "squares"),
        node("ReduceMean", "squares", "mean", axes=[-1], keepdims=1),
        node("Add", "mean eps", "wider"),
        node("Sqrt", "wider", "rms"),
        node("Div", "one rms", "inverse"),
        node("Mul", "e inverse", "unit"),
        node("Mul", "gamma unit", "n"),
        *extents("n", 0, 1),
        node("Concat", "n_0 n_1 split", "by_heads", axis=0),
    ]
    for seed, (name, heads) in enumerate([("q", HEADS), ("k", SHARED), ("v", SHARED)]):
        constants[f"w{name}"] = floats(HIDDEN, heads * WIDTH, seed=seed + 1) / 7
        nodes += [
            node("MatMul", f"n w{name}", f"{name}0"),
            node("Reshape", f"{name}0 by_heads", f"{name}1"),
            node("Transpose", f"{name}1", name, perm=[0, 2, 1, 3]),
        ]
    nodes += rotated("q") + rotated("k")
    for name, new in [("k", "k_turned"), ("v", "v")]:
        nodes += [node("Concat", f"past_{name} {new}", f"present_{name}", axis=-2)]
        nodes += repeated(f"present_{name}", repeat_axis)
    nodes += [
        node("Transpose", "present_k_all", "kt", perm=[0, 1, 3, 2]),
        node("Mul", "q_turned root", "qs"),
        node("Mul", "kt root", "ks"),
        node("MatMul", "qs ks", "scores"),
        node("Where", "seen zero hidden", "bias"),
        node("Add", "scores bias", "logits"),
        node("Softmax", "logits", "raw", axis=softmax_axis),
        node("IsNaN", "raw", "lost"),
        node("Where", "lost zero raw", "shares"),
        node("MatMul", "shares present_v_all", "weighed"),
        node("Transpose", "weighed", "by_tokens", perm=[0, 2, 1, 3]),
        node("Concat", "n_0 n_1 rest", "joined_shape", axis=0),
        node("Reshape", "by_tokens joined_shape", "joined"),
        node("MatMul", "joined wo"),
    ]
    cache, table = ("b", SHARED, "p", WIDTH), ("t", WIDTH)
    shapes = {"x": ("b", "t", HIDDEN), "cos": table, "sin": table, "seen": ("t", "all")}
    shapes |= {"past_k": cache, "past_v": cache}
    outputs = ["y", "present_k", "present_v", *also]
    return make_model(nodes, step(X), constants, shapes=shapes, outputs=outputs)


X = floats(2, 19, HIDDEN, seed=9)
CALIBRATION = [step(floats(16, 12, HIDDEN, seed=seed)) for seed in range(2)]


@pytest.fixture(scope="module")
def int8():
    return requant.quantize(load(decoder()), CALIBRATION, method="naive")


def steps_of(proto, tmp_path):
    onnx.save(proto, tmp_path / "model.onnx")
    shapes = [f"{name}={','.join(map(str, a.shape))}" for name, a in step(X).items()]
    shapes = [shape.replace(",0,", ",3,").replace("19,19", "19,22") for shape in shapes]
    command = [sys.executable, "-m", "requant", "bench", tmp_path / "model.onnx", "--profile"]
    command += ["--json", "--runs", "1", "--warmup", "0", "--shape", *shapes]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return [entry["op"] for entry in report["profile"]]


def test_a_decoder_is_a_few_steps(tmp_path):
    steps = steps_of(decoder(), tmp_path)
    assert steps.count("_requant_fused_attention") == steps.count("_requant_rms_norm") == 1
    assert steps.count("_requant_rotate_halves") == 2
    assert not {"softmax", "_requant_expand", "_requant_matmul", "negative"} & set(steps)


@pytest.mark.parametrize(
    "variant", [{}, {"repeat_axis": 1}, {"softmax_axis": 2}, {"also": ["shares", "logits"]}]
)
def test_a_decoder_and_its_near_misses_match_onnx_runtime(variant):
    proto = decoder(**variant)
    session, past = requant.Session(load(proto)), None
    for tokens in (X[:, :11], X[:, 11:12], X[:, 12:]):
        feed = step(tokens, past)
        feed["seen"][-1] = tokens.shape[1] == 1  # A query that sees nothing.
        past = run_onnxruntime(proto, feed)
        for name, actual in session.run(feed).items():
            np.testing.assert_allclose(actual, past[name], rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("query_heads", [1, HEADS])
def test_queries_may_broadcast_to_repeated_heads(query_heads):
    nodes = [node("Add", "x offsets", "kv"), *repeated("kv", 2)]
    nodes += [
        node("Transpose", "kv_all", "kt", perm=[0, 1, 3, 2]),
        node("MatMul", "q kt", "scores"),
        node("Softmax", "scores", "shares", axis=-1),
        node("MatMul", "shares kv_all"),
    ]
    constants = {f"i{i}": [i] for i in range(4)} | {"group": [HEADS // SHARED], "heads": [HEADS]}
    constants["offsets"] = floats(SHARED, 1, WIDTH)
    feed = {"x": floats(2, SHARED, 5, WIDTH), "q": floats(2, query_heads, 3, WIDTH)}
    check(nodes, feed, constants)


def test_int8_gives_the_same_bits_at_once_and_token_by_token(int8):
    summary = int8.summary()
    assert len(summary.int8_layers) == 5
    assert summary.cpu_dependent_nodes == []
    whole = run(int8, step(X))
    expected = run_onnxruntime(decoder(), step(X))["y"]
    assert np.sum((whole["y"] - expected) ** 2) < 2e-3 * np.sum(expected**2)
    plain, stateful, past = requant.Session(int8), requant.StatefulSession(int8, threads=1), None
    for token in range(X.shape[1]):
        feed = step(X[:, token : token + 1], past)
        past = plain.run(feed)
        np.testing.assert_array_equal(past["y"][:, 0], whole["y"][:, token])
        del feed["past_k"], feed["past_v"]
        np.testing.assert_array_equal(stateful.run(feed)["y"], past["y"])
    np.testing.assert_array_equal(stateful.state["past_v"], whole["present_v"])


def test_branches_of_a_cache_leave_each_other_alone(int8):
    def without_past(feed):
        return {name: array for name, array in feed.items() if not name.startswith("past")}

    plain, first = requant.Session(int8), requant.StatefulSession(int8)
    trunk = plain.run(step(X[:, :5]))
    held = {name: array.copy() for name, array in trunk.items()}
    first.run(step(X[:, 5:6], trunk))
    start = plain.run(step(X[:, 5:6], trunk))
    branches = [(first, start), (first.copy(), start), (first.copy(), start)]
    for turn in range(3):  # The longer ones outgrow their storage.
        for index, (session, past) in enumerate(branches):
            feed = step(floats(2, 1 + 12 * index, HIDDEN, seed=3 * turn + index), past)
            branches[index] = session, plain.run(feed)
            actual = session.run(without_past(feed))["y"]
            np.testing.assert_array_equal(actual, branches[index][1]["y"])
    for name, array in trunk.items():
        np.testing.assert_array_equal(array, held[name])


def test_a_past_that_does_not_fit_is_refused_and_changes_no_state(int8):
    session = requant.StatefulSession(int8)
    past = run(int8, step(X[:, :4]))
    session.run(step(X[:, :4]))
    feed = step(X[:, 4:5], past)
    for wrong in (past["present_v"][:, :, :3], past["present_v"][:1], past["present_v"][0]):
        with pytest.raises(requant.Error):
            session.run(feed | {"past_v": wrong})
    np.testing.assert_array_equal(session.state["past_v"], past["present_v"])
