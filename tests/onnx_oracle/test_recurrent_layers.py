"""LSTM, GRU and RNN, in and out, with what ONNX's node tests leave out."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import requant
from export_support import check_export, export, model_of, operators_in
from harness.metrics import sqnr_db
from onnx_support import check, floats, load, make_model, node, run, run_onnxruntime
from requant import sym

STEPS, BATCH, INPUTS, UNITS = 5, 3, 18, 20
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op_type, inputs="x w r b lengths h c p", **attributes):
    """A node, its feed and its constants."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op_type] * UNITS
    names = inputs.split()[: 8 if op_type == "LSTM" else 6]
    feed = {
        "x": floats(STEPS, BATCH, INPUTS),
        "lengths": np.array([2, STEPS, 1], np.int32),
        "h": floats(directions, BATCH, UNITS),
        "c": floats(directions, BATCH, UNITS, seed=1),
    }
    constants = {
        "w": floats(directions, rows, INPUTS) / 4,
        "r": floats(directions, rows, UNITS) / 4,
        "b": floats(directions, 2 * rows),
        "p": floats(directions, 3 * UNITS),
    }
    outputs = "y y_h y_c" if op_type == "LSTM" else "y y_h"
    return (
        node(op_type, " ".join(names), outputs, hidden_size=UNITS, **attributes),
        *({k: x for k, x in given.items() if k in names} for given in (feed, constants)),
    )


CASES = [(op, {"direction": d}) for op in GATES for d in ("forward", "reverse", "bidirectional")]
CASES += [(op, {"clip": 0.7}) for op in GATES]
CASES += [
    ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
    ("LSTM", {"input_forget": 1}),
    ("LSTM", {"inputs": "x w r - - - c"}),
    ("RNN", {"activations": ["Relu", "Softsign"], "direction": "bidirectional"}),
    ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.3]}),
    (
        "GRU",
        {
            "activations": ["HardSigmoid", "Elu"],
            "activation_alpha": [0.3, 0.6],
            "activation_beta": [0.4],
        },
    ),
    (
        "LSTM",
        {
            "activations": ["Sigmoid", "ScaledTanh", "LeakyRelu", "Sigmoid", "Softplus", "Affine"],
            "activation_alpha": [1.5, 0.1, 0.4],
            "activation_beta": [0.7, -0.2],
            "direction": "bidirectional",
        },
    ),
]


@pytest.mark.parametrize(("op_type", "attributes"), CASES, ids=str)
def test_layer_equals_onnxruntime_in_and_out(op_type, attributes):
    one, feed, constants = layer(op_type, **attributes)

    check(one, feed, constants)

    proto = check_export(load(make_model(one, feed, constants)), feed)
    assert op_type in operators_in(proto)


@pytest.mark.parametrize("op_type", GATES)
def test_layer_runs_in_int8_and_is_written_with_int8_weights(op_type):
    one, feed, constants = layer(op_type, direction="bidirectional", name="cell")
    proto = make_model(one, feed, constants)

    int8 = requant.quantize(load(proto), calib=[feed])

    assert int8.summary().int8_layers == ["cell"]
    written = export(int8)
    assert sum(x.data_type == onnx.TensorProto.INT8 for x in written.graph.initializer) == 2
    for outputs in (run(int8, feed), run_onnxruntime(written, feed)):
        for name, expected in run_onnxruntime(proto, feed).items():
            assert 30 < sqnr_db(expected, outputs[name]) < 70


def test_weights_that_are_computed_from_constants_become_int8():
    one, feed, constants = layer("LSTM", "x w r")
    constants["stored"] = constants.pop("w")[0]
    nodes = [node("Unsqueeze", "stored axes", "w"), one]

    model = load(make_model(nodes, feed, constants | {"axes": np.array([0])}))

    assert len(requant.quantize(model, calib=[feed]).summary().int8_layers) == 1


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_lstm_that_onnxruntime_quantized_runs_in_int8(tmp_path, weight_type, per_channel):
    one, feed, constants = layer("LSTM", direction="bidirectional")
    proto = onnx.shape_inference.infer_shapes(make_model(one, feed, constants))
    path = tmp_path / "int8.onnx"
    quantize_dynamic(proto, path, weight_type=weight_type, per_channel=per_channel)
    expected = run_onnxruntime(proto, feed)["y"]

    model = requant.load(path)

    assert operators_in(onnx.load(path)) == ["DynamicQuantizeLSTM"]
    assert len(model.summary().int8_layers) == 1
    theirs = sqnr_db(expected, run_onnxruntime(path, feed)["y"])
    assert sqnr_db(expected, run(model, feed)["y"]) > max(30, theirs - 1)


@pytest.mark.parametrize(
    "attrs",
    [{"mode": mode} for mode in ("lstm", "gru", "rnn_relu")]
    + [{"mode": "lstm", "projection_size": 7, "use_sequence_length": use} for use in (False, True)],
    ids=str,
)
def test_mxnets_stack_is_written_as_onnx_layers(attrs):
    state = attrs.get("projection_size", UNITS)
    rows = {"lstm": 4, "gru": 3}.get(attrs["mode"], 1) * UNITS
    count = 2 * rows * (INPUTS + 2 * state) + 4 * rows * (state + 2)
    count += 4 * UNITS * attrs.get("projection_size", 0)
    arrays = [floats(STEPS, BATCH, INPUTS), floats(4, BATCH, state)]
    arrays += [floats(4, BATCH, UNITS, seed=1)] * (attrs["mode"] == "lstm")
    arrays += [np.array([2, STEPS, 1], np.int32)] * attrs.get("use_sequence_length", False)
    sizes = {"state_size": UNITS, "num_layers": 2, "bidirectional": True, "state_outputs": True}

    def build(data, *states):
        return list(sym.RNN(data, sym.var("parameters"), *states, **sizes, **attrs))

    shapes = [(None, BATCH, INPUTS)] + [x.shape for x in arrays[1:]]
    check_export(*model_of(build, *arrays, params={"parameters": floats(count) / 5}, shapes=shapes))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"w": floats(1, 4 * UNITS, INPUTS + 1)}, r"data is \[5,3,18\], but must be \[5,3,19\]"),
        ({"r": floats(1, 4 * UNITS - 1, UNITS)}, "hidden_weight"),
        ({"b": floats(1, 4 * UNITS)}, r"bias is \[1,80\], but must be \[1,160\]"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, words):
    one, feed, constants = layer("LSTM")

    with pytest.raises(requant.Error, match=words):
        run(load(make_model(one, feed, constants | change)), feed)
