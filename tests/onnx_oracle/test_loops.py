"""Loop and Scan, and the sequences that pass through them, against ONNX Runtime."""

import os
import pickle
import signal
import threading

import numpy as np
import pytest
from onnx import TensorProto, helper

import requant
from export_support import export
from onnx_support import assert_same, floats, load, make_model, node, run, run_onnxruntime
from requant import sym

TYPES = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "more": TensorProto.BOOL}
NUMBERS = {"zero": np.array(0), "one": np.array(1), "first": np.array([0])}


def body(inputs, outputs, *nodes):
    """`i` counts, `go` and `more` are conditions, and the names of sequences begin with `list`."""

    def declare(name):
        if name.startswith("list"):
            return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)
        shape = [] if name in TYPES else None
        return helper.make_tensor_value_info(name, TYPES.get(name, TensorProto.FLOAT), shape)

    ports = ([declare(name) for name in names.split()] for names in (inputs, outputs))
    return helper.make_graph(nodes, "body", *ports)


def counted(states, results, *nodes):
    return body(f"i go {states}", f"more {results}", node("Identity", "go", "more"), *nodes)


def check_everywhere(tmp_path, nodes, feeds, constants=None, **options):
    """The model, and each file that is written from it, must give what ONNX Runtime gives."""
    shapes = {name: [None] * x.ndim for name, x in feeds[0].items()}
    proto = make_model(nodes, feeds[0], NUMBERS | (constants or {}), shapes=shapes, **options)
    model = load(proto)
    written = export(model, checked=False)
    model.save(tmp_path / "loop-symbol.json")
    copies = [requant.load(tmp_path / "loop-symbol.json"), pickle.loads(pickle.dumps(model))]
    sessions = [requant.Session(each, threads=1) for each in [model, load(written), *copies]]
    for feed in feeds:
        expected = run_onnxruntime(proto, feed)
        for results in [run_onnxruntime(written, feed), *(each.run(feed) for each in sessions)]:
            for name, value in expected.items():
                assert_same(results[name], value, name=name)
    return model


def with_counts(x, *counts):
    return [{"x": x, "n": np.array(count)} for count in counts]


def test_a_condition_or_a_count_ends_the_loop(tmp_path):
    doubling = body(
        "i go h",
        "more next seen",
        node("Add", "h h", "next"),
        node("Neg", "h", "seen"),
        node("ReduceMax", "next", "peak", keepdims=0),
        node("Less", "peak limit", "more"),
    )
    loop = node("Loop", "n c x", "last all", body=doubling)
    feeds = [
        {"x": np.abs(floats(2, 3)), "n": np.array(n), "c": np.array(True)} for n in (1, 3, 100)
    ]
    model = check_everywhere(tmp_path, loop, feeds, {"limit": np.float32(50)})
    assert [len(output.shape) for output in model.outputs] == [2, 3]
    for stop in ({"n": np.array(0)}, {"n": np.array(-2)}, {"c": np.array(False)}):
        results = run(model, feeds[0] | stop)
        assert_same(results["last"], feeds[0]["x"])
        assert results["all"].shape == (0, 2, 3)


def test_a_state_grows_and_slices_follow_the_counter(tmp_path):
    growing = counted(
        "rows",
        "longer",
        node("Unsqueeze", "i first", "end"),
        node("Slice", "r first end first", "head"),
        node("Concat", "rows head", "longer", axis=0),
    )
    nodes = [node("Relu", "x", "r"), node("Loop", "n - empty", body=growing)]
    feeds = with_counts(floats(5, 3), 0, 1, 4, 70)
    model = check_everywhere(tmp_path, nodes, feeds, {"empty": floats(0, 3)})
    assert model.outputs[0].shape == (None, 3)


def test_a_state_changes_its_rank(tmp_path):
    adding = counted("sum", "next", node("Add", "sum x", "t"), node("Softmax", "t", "next"))
    nodes = [node("Loop", "n - start", "last", body=adding), node("Softmax", "last")]
    feeds = with_counts(floats(2, 3, 4), 0, 1, 3)
    model = check_everywhere(tmp_path, nodes, feeds, {"start": floats(1, 4)}, opset=11)
    assert model.outputs[0].shape is None


def test_states_that_swap_their_shapes_are_not_taken_to_keep_them():
    names = [f"s{index}" for index in range(12)]
    shifted = [node("Identity", name, f"next_{name}") for name in names]
    shifting = counted(" ".join(names), " ".join(f"next_{n}" for n in np.roll(names, 1)), *shifted)
    lasts = [f"last_{name}" for name in names]
    loop = node("Loop", "n - x" + " other" * 11, " ".join(lasts), body=shifting)
    feed = {"x": floats(3), "n": np.array(11)}
    model = load(make_model(loop, feed, {"other": floats(2)}, outputs=lasts[-1:]))
    assert model.outputs[0].shape in (None, (None,))
    assert_same(run(model, feed)[lasts[-1]], feed["x"])


def test_loops_and_branches_nest(tmp_path):
    inner = body("i go g", "go g2", node("Mul", "g factor", "t"), node("Sin", "t", "g2"))
    outer = counted(
        "h",
        "next seen",
        node("Cos", "h", "factor"),
        node("Greater", "i one", "is_late"),
        node(
            "If",
            "is_late",
            "next",
            then_branch=body("", "a", node("Loop", "i - h", "a", body=inner)),
            else_branch=body("", "b", node("Add", "h x", "b")),
        ),
        node("Identity", "next", "seen"),
    )
    check_everywhere(
        tmp_path, node("Loop", "n - x", "y all", body=outer), with_counts(floats(3), 5)
    )


def test_a_body_that_never_runs_need_not_fit(tmp_path):
    unfit = counted("h", "next", node("Reshape", "x seven", "t"), node("Add", "h t", "next"))
    feeds = with_counts(floats(7), 2) + with_counts(floats(3), 0)
    check_everywhere(tmp_path, node("Loop", "n - x", body=unfit), feeds, {"seven": [7]})


@pytest.mark.parametrize("reverse", [0, 1])
def test_scan_along_other_axes_and_backwards(tmp_path, reverse):
    step = body(
        "h a b",
        "next product",
        node("Mul", "a b", "product"),
        node("Add", "h product", "t"),
        node("Tanh", "t", "next"),
    )
    scan = node(
        "Scan",
        "start x z",
        "last all",
        body=step,
        num_scan_inputs=2,
        scan_input_axes=[1, -1],
        scan_input_directions=[reverse, 0],
        scan_output_axes=[-1],
        scan_output_directions=[reverse],
    )
    feeds = [{"start": floats(2, 3), "x": floats(2, t, 3), "z": floats(2, 3, t)} for t in (1, 5)]
    model = check_everywhere(tmp_path, scan, feeds)
    with pytest.raises(requant.Error, match="index"):
        run(model, feeds[1] | {"x": floats(2, 4, 3)})


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (0, 1), (1, 1)])
def test_a_loop_fills_a_sequence(tmp_path, axis, new_axis):
    filling = counted(
        "list h",
        "list2 next",
        node("Sin", "h", "next"),
        node("SequenceInsert", "list next", "list2"),
    )
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "n - none x", "filled last", body=filling),
        node("ConcatFromSequence", "filled", axis=axis, new_axis=new_axis),
    ]
    check_everywhere(tmp_path, nodes, with_counts(floats(2, 3), 1, 4))


def test_a_sequence_of_other_shapes_is_read_and_edited_in_a_loop(tmp_path):
    editing = counted(
        "list",
        "list2",
        node("SequenceAt", "parts i", "part"),
        node("Greater", "i one", "is_late"),
        node(
            "If",
            "is_late",
            "list2",
            then_branch=body("", "list_a", node("SequenceInsert", "list part one", "list_a")),
            else_branch=body("", "list_b", node("SequenceInsert", "list part", "list_b")),
        ),
    )
    nodes = [
        node("SplitToSequence", "x sizes", "parts"),
        node("SequenceConstruct", "x", "start"),
        node("Loop", "n - start", "edited", body=editing),
        node("SequenceErase", "edited zero", "rest"),
        node("SequenceLength", "rest", "length"),
        node("SequenceAt", "rest minus_one", "tail"),
        node("ConcatFromSequence", "rest", axis=0),
    ]
    constants = {"sizes": np.array([1, 0, 2, 3]), "minus_one": np.array(-1)}
    feeds = with_counts(floats(6, 2), 1, 4)
    check_everywhere(tmp_path, nodes, feeds, constants, outputs=["y", "length", "tail"])


def recurrent_network():
    """A layer ahead of a loop, one in it and one after it."""
    cell = body(
        "h row",
        "next seen",
        helper.make_node("MatMul", ["h", "w_cell"], ["fed_back"], name="cell"),
        node("Add", "fed_back row", "sum"),
        node("Tanh", "sum", "next"),
        node("Identity", "next", "seen"),
    )
    nodes = [
        helper.make_node("MatMul", ["x", "w_in"], ["rows"], name="ahead"),
        node("Scan", "start rows", "last all", body=cell, num_scan_inputs=1, scan_input_axes=[1]),
        helper.make_node("MatMul", ["all", "w_out"], ["y"], name="after"),
    ]
    names = ["w_in", "w_cell", "w_out"]
    constants = {name: floats(32, 32, seed=seed) / 8 for seed, name in enumerate(names)}
    constants["start"] = np.zeros((1, 32), np.float32)
    feeds = [{"x": floats(1, 6 + seed % 3, 32, seed=seed)} for seed in range(33)]
    return make_model(nodes, feeds[0], constants, shapes={"x": [1, "steps", 32]}), feeds


def sqnr_db(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


@pytest.mark.parametrize(("target", "mode"), [("requant", "smart"), ("onnx", "full")])
def test_layers_in_and_around_a_loop_are_quantized(tmp_path, target, mode):
    proto, (feed, *feeds) = recurrent_network()
    int8 = requant.quantize(load(proto), feeds, target=target, mode=mode)

    assert list(int8.summary().int8_layers) == ["ahead", "cell", "after"]
    expected, actual = run_onnxruntime(proto, feed)["y"], run(int8, feed)["y"]
    assert sqnr_db(expected, actual) > 30
    int8.save(tmp_path / "int8-symbol.json")
    np.testing.assert_array_equal(
        run(requant.load(tmp_path / "int8-symbol.json"), feed)["y"], actual
    )
    if target == "onnx":
        written = export(int8)
        assert sqnr_db(expected, run_onnxruntime(written, feed)["y"]) > 30
        assert len(load(written).summary().int8_layers) == 3


def test_a_layer_in_a_loop_is_excluded_by_its_name():
    proto, feeds = recurrent_network()
    int8 = requant.quantize(load(proto), feeds, exclude=["cell"])
    assert list(int8.summary().float_layers) == ["cell"]


def test_a_tensor_in_a_loop_is_no_output(tmp_path):
    load(recurrent_network()[0]).save(tmp_path / "loop-symbol.json")
    with pytest.raises(requant.Error, match="read outside its loop"):
        requant.load(tmp_path / "loop-symbol.json", outputs=["cell"])


def test_a_scan_output_must_keep_its_shape():
    doubling = counted(
        "h", "next seen", node("Concat", "h h", "next", axis=0), node("Neg", "h", "seen")
    )
    (feed,) = with_counts(floats(1), 2)
    model = load(make_model(node("Loop", "n - x", "last y", body=doubling), feed))
    with pytest.raises(
        requant.Error, match=r"\[1\] in the first iteration, but \[2\] in iteration 2"
    ):
        run(model, feed)


def test_results_past_the_limit_are_refused():
    state = sym._requant_loop_state(sym.var("x"))
    go = sym.var("go")
    stack = sym._requant_loop(sym.var("n"), go, state, state, state, go, num_scans=1, padded=True)[
        0
    ]
    feed = {"x": floats(1024), "n": np.array(2**20), "go": np.array(False)}
    with pytest.raises(requant.Error, match="past 2 GiB"):
        run(requant.Model.from_symbols([stack]), feed)


def test_an_endless_loop_is_interrupted():
    endless = node("Loop", "- - x", body=counted("h", "next", node("Neg", "h", "next")))
    feed = {"x": floats(2)}
    session = requant.Session(load(make_model(endless, feed)), threads=1)

    def stop(*_):
        raise InterruptedError

    previous = signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(InterruptedError):  # noqa: PT012
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            session.run(feed)
    finally:
        signal.signal(signal.SIGUSR1, previous)
