"""Recurrent networks, fused and unrolled, in float and in int8."""

import gzip

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib.quantization import quantize_model, quantize_model_mkldnn
from mxnet.gluon import nn, rnn
from mxnet.gluon.contrib.rnn.rnn_cell import dynamic_unroll

from harness.checkpoint import Checkpoint, params_beside
from harness.inference import run
from harness.metrics import sqnr_db
from support import NETWORK_ROUNDING, assert_close, seeded

MODES = ["lstm", "gru", "rnn_tanh", "rnn_relu"]
STEPS, BATCH, INPUTS, UNITS = 6, 3, 10, 12


def normal(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def fused(mode, **attrs):
    """An RNN with its states as inputs, and a feed for it."""
    attrs = {"state_size": UNITS, "num_layers": 1, "state_outputs": True} | attrs
    symbol = mx.sym.RNN(mx.sym.var("data"), mode=mode, name="r", **attrs)
    shapes = symbol.infer_shape(data=(STEPS, BATCH, INPUTS))[0]
    named = enumerate(zip(symbol.list_arguments(), shapes, strict=True))
    feed = {name: normal(*shape, seed=seed) for seed, (name, shape) in named}
    return Checkpoint(symbol, {"r_parameters": mx.nd.array(feed.pop("r_parameters") / 5)}), feed


def run_imperatively(model, feed):
    """MXNet's executor takes a projection only here."""
    arrays = {name: mx.nd.array(array) for name, array in feed.items()} | model.params
    inputs = [arrays[name] for name in model.symbol.list_arguments()]
    return [output.asnumpy() for output in mx.nd.RNN(*inputs, **model.symbol.list_attr())]


def quantize(requant, symbol_file, feed, *flags):
    folder = symbol_file.parent / "feeds"
    folder.mkdir(exist_ok=True)
    np.savez(folder / "0.npz", **feed)
    int8 = symbol_file.with_name("int8-symbol.json")
    requant("quantize", symbol_file, "--calib", folder, *flags, "-o", int8)
    return int8


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, NETWORK_ROUNDING)


STACKS = [(mode, {}) for mode in MODES]
STACKS += [(mode, {"num_layers": 3, "bidirectional": True}) for mode in MODES]
STACKS += [("lstm", {"num_layers": 2, "bidirectional": True, "projection_size": 7})]


@pytest.mark.parametrize(("mode", "attrs"), STACKS, ids=str)
def test_fused_layers_equal_mxnet_and_stay_close_in_int8(requant, tmp_path, mode, attrs):
    model, feed = fused(mode, **attrs)
    symbol_file = model.save(tmp_path / "r-symbol.json")
    expected = run_imperatively(model, feed)

    outputs = run(requant, symbol_file, feed=feed)
    int8 = quantize(requant, symbol_file, feed)

    assert list(outputs) == model.symbol.list_outputs()
    assert_all_close(outputs.values(), expected)
    rounded = run(requant, int8, feed=feed)
    assert list(rounded) == list(outputs)
    assert all(30 < sqnr_db(e, r) < 70 for e, r in zip(expected, rounded.values(), strict=True))
    summary = requant.json("inspect", int8)
    assert (len(summary["int8_layers"]), summary["float_layers"]) == (
        attrs.get("num_layers", 1),
        [],
    )
    stored = mx.nd.load(str(params_beside(int8)))
    assert {x.dtype for x in stored.values() if x.ndim == 3 and x.shape[2] > 1} == {np.int8}


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_int8_bits_depend_on_neither_cpu_nor_threads_nor_batch(requant, tmp_path, mode):
    model, feed = fused(mode, num_layers=2, bidirectional=True, state_size=67)
    int8 = quantize(requant, model.save(tmp_path / "r-symbol.json"), feed)

    fast = run(requant, int8, "--threads", 2, feed=feed)
    plain = run(requant, int8, "--threads", 1, feed=feed, env={"REQUANT_ISA": "scalar"})
    alone = run(requant, int8, feed={name: x[:, 1:2] for name, x in feed.items()})

    for name, output in fast.items():
        np.testing.assert_array_equal(output, plain[name])
        np.testing.assert_array_equal(output[:, 1:2], alone[name])


def test_each_sequence_ends_at_its_length(requant, tmp_path):
    """MXNet's CPU code ignores the lengths, so it runs each sequence alone here."""
    attrs = {"num_layers": 2, "bidirectional": True}
    whole, feed = fused("lstm", **attrs)
    model, _ = fused("lstm", use_sequence_length=True, **attrs)
    symbol_file = model.save(tmp_path / "r-symbol.json")
    lengths = np.array([4, STEPS, 1], np.int32)

    output, *states = run(requant, symbol_file, feed=feed | {"r_sequence_length": lengths}).values()

    for row, length in enumerate(lengths):
        one = {name: x[:, [row]] for name, x in feed.items()}
        expected = whole.run(one | {"data": one["data"][:length]})
        assert_all_close([x[:, [row]] for x in (output[:length], *states)], expected)
        assert not output[length:, row].any()
    with pytest.raises(Exception, match="length is 7, but the data has 6 steps"):
        run(requant, symbol_file, feed=feed | {"r_sequence_length": lengths + 1})


def test_cell_is_clipped_after_each_step(requant, tmp_path):
    """MXNet's CPU code ignores the bounds, so it runs one step at a time here."""
    plain, feed = fused("lstm")
    model, _ = fused("lstm", lstm_state_clip_min=-0.1, lstm_state_clip_max=0.2)

    _, *states = run(requant, model.save(tmp_path / "r-symbol.json"), feed=feed).values()

    state, cell = feed["r_state"], feed["r_state_cell"]
    for step in feed["data"]:
        _, state, free = plain.run({"data": step[None], "r_state": state, "r_state_cell": cell})
        cell = free.clip(-0.1, 0.2)
        state = state / np.tanh(free) * np.tanh(cell)
    assert_all_close(states, [state, cell])


def unrolled(cell):
    return cell.unroll(STEPS, mx.sym.var("data"), merge_outputs=True)[0]


def gluon_layer(layer):
    net = nn.HybridSequential()
    net.add(layer, nn.Dense(4, flatten=False))
    return net(mx.sym.var("data"))


WITH_UNKNOWN_BATCH = {
    "fused": lambda: unrolled(mx.rnn.FusedRNNCell(UNITS, 2, "gru", bidirectional=True)),
    "lstm_cell": lambda: unrolled(mx.rnn.LSTMCell(UNITS)),
    "gru_cell": lambda: unrolled(mx.rnn.GRUCell(UNITS)),
    "two_ways": lambda: unrolled(
        mx.rnn.BidirectionalCell(mx.rnn.RNNCell(UNITS, prefix="l"), mx.rnn.RNNCell(5, prefix="r"))
    ),
    "gluon_cell": lambda: unrolled(rnn.LSTMCell(UNITS)),
    "gluon_layer": lambda: gluon_layer(rnn.LSTM(UNITS, 2, "NTC", input_size=INPUTS)),
}


@pytest.mark.parametrize("kind", WITH_UNKNOWN_BATCH)
def test_first_states_take_the_batch_of_the_data(requant, tmp_path, kind):
    symbol = WITH_UNKNOWN_BATCH[kind]()
    feed = {"data": normal(BATCH, STEPS, INPUTS)}
    model = seeded(symbol, feed)
    symbol_file = model.save(tmp_path / "r-symbol.json")
    (expected,) = model.run(feed)

    assert_all_close(run(requant, symbol_file, feed=feed).values(), [expected])

    requant("convert", symbol_file, "-o", tmp_path / "saved-symbol.json")
    assert_all_close(Checkpoint.load(tmp_path / "saved-symbol.json").run(feed), [expected])
    (ours,) = run(requant, quantize(requant, symbol_file, feed), feed=feed).values()
    assert sqnr_db(expected, ours) > 25
    for_mxnet = Checkpoint.load(quantize(requant, symbol_file, feed, "--target", "mxnet"))
    assert sqnr_db(expected[:2], for_mxnet.run({"data": feed["data"][:2]})[0]) > 20


def test_steps_of_an_unrolled_cell_share_their_int8_weights(requant, tmp_path):
    symbol, feed = unrolled(mx.rnn.GRUCell(UNITS)), {"data": normal(BATCH, STEPS, INPUTS)}
    model = seeded(symbol, feed)

    int8 = quantize(requant, model.save(tmp_path / "r-symbol.json"), feed)

    stored = mx.nd.load(str(params_beside(int8))).values()
    shapes = sorted(x.shape for x in stored if x.dtype == np.int8 and len(x) == 3 * UNITS)
    assert shapes == [(3 * UNITS, INPUTS), (3 * UNITS, UNITS)]


def test_excluded_stack_stays_in_float(requant, tmp_path):
    model, feed = fused("gru", num_layers=2)

    int8 = quantize(requant, model.save(tmp_path / "r-symbol.json"), feed, "--exclude", "r")

    assert_all_close(run(requant, int8, feed=feed).values(), model.run(feed))


@pytest.mark.parametrize("quantizer", [quantize_model, quantize_model_mkldnn])
@pytest.mark.parametrize("calib_mode", ["none", "naive"])
def test_lstm_that_mxnet_quantized_is_closer_to_float_here(
    requant, tmp_path, quantizer, calib_mode
):
    symbol = gluon_layer(rnn.LSTM(UNITS, 2, "NTC", input_size=INPUTS))
    feed = {"data": normal(BATCH, STEPS, INPUTS)}
    model = seeded(symbol, feed)
    batches = mx.io.NDArrayIter(feed["data"], batch_size=BATCH)
    symbol, params, _ = quantizer(
        symbol, model.params, {}, label_names=(), calib_mode=calib_mode, calib_data=batches
    )
    theirs = Checkpoint(symbol, params)
    symbol_file = theirs.save(tmp_path / "q-symbol.json")
    (expected,) = model.run(feed)

    (ours,) = run(requant, symbol_file, feed=feed).values()

    assert "_contrib_quantized_rnn" in symbol.tojson()
    assert len(requant.json("inspect", symbol_file)["int8_layers"]) == 3
    assert sqnr_db(expected, ours) > max(30, sqnr_db(expected, theirs.run(feed)[0]))


def test_trained_lstm_keeps_its_accuracy(requant, shared, tmp_path):
    symbol_file = shared("mxnet/pretrained/mnist_lstm_fused/Fused_Neural_Net-symbol.json")
    with gzip.open(shared("mxnet/records/mnist/t10k-images-idx3-ubyte.gz")) as file:
        digits = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28).astype("f")
    with gzip.open(shared("mxnet/records/mnist/t10k-labels-idx1-ubyte.gz")) as file:
        labels = np.frombuffer(file.read(), np.uint8, offset=8)
    model = Checkpoint.load(symbol_file, symbol_file.with_name("Fused_Neural_Net-0100.params"))
    np.save(tmp_path / "calibration.npy", digits[:256])
    int8 = tmp_path / "int8-symbol.json"
    held_out = slice(256, 3256)

    requant("quantize", symbol_file, "--calib", tmp_path / "calibration.npy", "-o", int8)

    expected = model.predict(digits[held_out], batch_size=500)
    assert_all_close(
        run(requant, symbol_file, feed={"data": digits[256:300]}).values(), [expected[:44]]
    )
    (scores,) = run(requant, int8, feed={"data": digits[held_out]}).values()
    right, right_in_float = ((x.argmax(1) == labels[held_out]).mean() for x in (scores, expected))
    assert right_in_float > 0.8
    assert right > right_in_float - 0.005
    assert requant.json("inspect", int8)["float_layers"] == []


def cell_in_a_loop():
    words = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=7, flatten=False)
    cell = rnn.LSTMCell(UNITS)
    output, states = dynamic_unroll(
        cell, words, cell.begin_state(BATCH, mx.sym.zeros), layout="NTC"
    )
    return mx.sym.Group([output, *states])


def loop_in_a_loop():
    def add_up(value, total):
        return total * value, mx.sym.tanh(total + value)

    def outer(rows, total):
        products, total = mx.sym.contrib.foreach(add_up, rows[0] - 2 * rows[1], total)
        return [products, mx.sym.exp(rows[0])], total

    data = mx.sym.var("data")
    outputs, total = mx.sym.contrib.foreach(outer, [data, data**2], mx.sym.ones(INPUTS))
    return mx.sym.Group([*outputs, total])


@pytest.mark.parametrize("build", [cell_in_a_loop, loop_in_a_loop])
def test_foreach_runs_with_and_without_shapes(requant, tmp_path, build):
    symbol, feed = build(), {"data": normal(BATCH, STEPS, INPUTS)}
    model = seeded(symbol, feed)
    symbol_file = model.save(tmp_path / "loop-symbol.json")
    shape = "--shape", f"data={BATCH},{STEPS},{INPUTS}"

    assert_all_close(run(requant, symbol_file, *shape, feed=feed).values(), model.run(feed))
    for steps in (1, STEPS + 2):
        feed = {"data": normal(BATCH, steps, INPUTS)}
        assert_all_close(run(requant, symbol_file, feed=feed).values(), model.run(feed))
