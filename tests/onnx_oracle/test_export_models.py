"""What an exported file keeps of its model, and what saving refuses."""

import numpy as np
import onnx
import pytest
from onnx import helper

import requant
from export_support import check_export, export, model_of, operators_in
from onnx_support import floats, load, make_model, node, run, run_onnxruntime
from requant import sym


def dimensions(values):
    return [
        (value.name, [d.dim_param or d.dim_value or None for d in value.type.tensor_type.shape.dim])
        for value in values
    ]


def test_names_order_and_open_dimensions_are_kept():
    feed = {"z": floats(2, 5, 3), "unused": floats(1), "a": floats(2, 1, 3)}
    shapes = {"z": ["batch", "time", 3], "a": ["batch", None, 3]}
    nodes = [node("Add", "z a", "sum"), node("Relu", "sum", "b"), node("Identity", "b", "again")]
    source = make_model(nodes, feed, outputs=["sum", "again", "b", "z"], shapes=shapes)
    for output in source.graph.output:
        output.CopyFrom(helper.make_tensor_value_info(output.name, 1, ["batch", "time", 3]))

    written = check_export(load(source), feed, {**feed, "z": floats(2, 9, 3)})

    assert dimensions(written.graph.input) == dimensions(source.graph.input)
    assert dimensions(written.graph.output) == dimensions(source.graph.output)


def test_an_extent_that_only_some_inputs_give_is_not_declared():
    def build(x):
        return sym.slice_axis(x, axis=1, begin=0, end=10)

    model, feed = model_of(build, floats(2, 20, 3), shapes=[(None, None, 3)])
    written = check_export(model, feed, {"x0": floats(1, 4, 3)})
    assert dimensions(written.graph.output)[0][1] == [None, None, 3]


def test_a_convolution_implies_the_rank_and_channels_of_its_input():
    y = sym.Convolution(sym.var("x") * 2, kernel=(3, 3), num_filter=4, no_bias=True, name="conv")
    model = requant.Model.from_symbols(y, {"conv_weight": floats(4, 3, 3, 3)})
    written = check_export(model, {"x": floats(1, 3, 5, 6)}, {"x": floats(2, 3, 9, 4)})
    assert dimensions(written.graph.input) == [("x", [None, 3, None, None])]
    assert [n.name for n in written.graph.node if n.op_type == "Conv"] == ["conv"]


def test_an_unknown_rank_is_asked_for(tmp_path):
    with pytest.warns(UserWarning, match="shapes={'x': "):
        written = export(requant.Model.from_symbols({"y": sym.relu(sym.var("x"))}), checked=False)
    assert run_onnxruntime(written, {"x": np.float32([[-1, 2]])})["y"].tolist() == [[0, 2]]

    swapped = requant.Model.from_symbols(sym.SwapAxis(sym.var("x"), dim2=1, name="swap"))
    with pytest.raises(requant.Error, match=r"node 'swap'.*rank of 'x'.*shapes={'x': "):
        swapped.save(tmp_path / "x.onnx")
    assert list(tmp_path.iterdir()) == []


def test_branches_nest_again_and_only_the_taken_one_runs():
    def build(x, outer, inner):
        unfit = sym.Reshape(x, shape=(-1, 7))
        chosen = sym._requant_if(inner, sym.exp(x), x)
        return sym._requant_if(outer, chosen + 1, unfit)

    model, _ = model_of(build, floats(2, 3), True, True)
    cases = [((2, 3), True, True), ((2, 3), True, False), ((7, 2), False, True)]
    feeds = [{"x0": floats(*s), "x1": np.array(a), "x2": np.array(b)} for s, a, b in cases]
    written = check_export(model, *feeds)

    assert operators_in(written) == ["If"]
    then = next(a.g for a in written.graph.node[0].attribute if a.name == "then_branch")
    assert [n.op_type for n in then.node].count("If") == 1


@pytest.mark.parametrize(
    ("build", "data", "expected"),
    [
        (
            lambda x: sym.UpSampling(sym.BlockGrad(x), scale=2, sample_type="nearest"),
            [[[[1, 2]]]],
            [[[[1, 1, 2, 2], [1, 1, 2, 2]]]],
        ),
        (sym.SoftmaxOutput, [[0, 0]], [[0.5, 0.5]]),
        (lambda x: sym.split(x, num_outputs=3, axis=0)[1] + 0.1, [1, 2, 3], [2.1]),
    ],
)
def test_what_stops_mxnets_exporter(build, data, expected):
    model, feed = model_of(build, np.float32(data), shapes=[np.shape(data)])
    written = export(model)
    assert len(written.graph.input) == 1
    (actual,) = run_onnxruntime(written, feed).values()
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_all_operators_without_a_translation_are_named(tmp_path):
    x = sym._requant_fused_conv(sym.var("x"), kernel=(1,), num_filter=1, no_bias=True, name="a")
    y = sym._requant_fused_fully_connected(x, num_hidden=1, no_bias=True, name="b")
    model = requant.Model.from_symbols(y, {"a_weight": floats(1, 1, 1), "b_weight": floats(1, 4)})
    with pytest.raises(requant.Error, match=r"fused_conv'.*fused_fully_connected'"):
        model.save(tmp_path / "x.onnx")


def sample_for(proto):
    """Seeded inputs. Those of a detector of speech must have the values that it expects."""
    known = {"sr": np.array(16000), "state": np.zeros((2, 1, 128), np.float32)}
    weights = {x.name for x in proto.graph.initializer}
    feed = {}
    for name, shape in dimensions(v for v in proto.graph.input if v.name not in weights):
        fill = [1, 576] if len(shape) == 2 else [1, 3, 48, 192]
        extents = [n if isinstance(n, int) and n > 0 else fill[i] for i, n in enumerate(shape)]
        feed[name] = known.get(name, np.abs(floats(*extents)) / 3)
    return feed


@pytest.mark.filterwarnings("ignore:the model was not quantized for the target")
@pytest.mark.parametrize(
    "name",
    [
        "basic_pitch_nmp",
        "mnist-12-int8",
        "mnist-8",
        "ppocr_mobile_v2_cls",
        "silero_vad",
        "super-resolution-10",
        "ultraface_rfb320",
        "vittrack",
        "vww_mobilenetv1_float",
        "vww_mobilenetv1_qdq",
        "yunet_n_320",
    ],
)
def test_other_peoples_models_round_trip(shared, name):
    path = shared(f"onnx/{name}.onnx")
    source = onnx.load(path)
    is_quantized = "QuantizeLinear" in operators_in(source)
    feed = sample_for(source)
    if name == "mnist-12-int8":
        feed = {key: 255 * x for key, x in feed.items()}
    model = requant.load(path)
    # ONNX Runtime's own integer operators saturate on AVX2.
    expected = run(model, feed) if is_quantized else run_onnxruntime(path, feed)

    written = export(model)

    assert [entry for entry in dimensions(written.graph.input) if entry[0] in feed] == [
        (key, [None if n == -1 else n for n in shape])
        for key, shape in dimensions(source.graph.input)
        if key in feed
    ]
    assert {x.name for x in written.graph.input} <= {x.name for x in source.graph.input}
    assert dimensions(written.graph.output) == dimensions(source.graph.output)
    assert written.ByteSize() < 1.5 * source.ByteSize()
    for actual in (run_onnxruntime(written, feed), run(load(written), feed)):
        for key, value in expected.items():
            error = np.abs(actual[key] - value).max()
            assert error < 1e-6 + (0.05 if is_quantized else 1e-3) * np.abs(value).max(), key
