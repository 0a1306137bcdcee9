"""What a model has beside its nodes reaches the written file, by way of any format."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import requant
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime


@pytest.fixture(params=["directly", "through a symbol", "through bytes"])
def rewritten(request, tmp_path):
    """Takes a requant.Model to a ModelProto."""

    def rewrite(model):
        if request.param == "through a symbol":
            model = requant.load(model.save(tmp_path / "x-symbol.json")[0])
        if request.param == "through bytes":
            model = pickle.loads(pickle.dumps(model))
        written = onnx.load(model.save(tmp_path / "x.onnx")[0])
        onnx.checker.check_model(written, full_check=True)
        return written

    return rewrite


def declare_outputs(proto, *outputs):
    del proto.graph.output[:]
    proto.graph.output.extend(helper.make_tensor_value_info(*output) for output in outputs)


@pytest.mark.parametrize("quantized", [False, True])
def test_metadata_and_borders_are_kept(rewritten, quantized):
    feed = {"x": floats(2, 3, 6, 6).astype(np.float16), "gain": np.array(2, np.float16)}
    proto = make_model(
        [node("Conv", "x w", "a"), node("Mul", "a gain")],
        feed,
        {"w": floats(4, 3, 3, 3).astype(np.float16)},
        shapes={"x": ["batch", 3, "height", None]},
        doc_string='Licence: "CC-BY" \\ é\x1b',
        model_version=7,
        domain="org.example",
    )
    declare_outputs(proto, ("y", TensorProto.FLOAT16, ["batch", 4, "rows", "columns"]))
    helper.set_model_props(proto, {"names": "{0: 'cat'}\n", "stride": "32"})
    proto.graph.doc_string, proto.graph.input[0].doc_string = "A layer", "Pictures"
    model = load(proto)

    written = rewritten(requant.quantize(model, [feed], target="onnx") if quantized else model)

    for field in ("doc_string", "model_version", "domain", "metadata_props"):
        assert getattr(written, field) == getattr(proto, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(written.graph, field) == getattr(proto.graph, field)
    actual, expected = (run_onnxruntime(each, feed)["y"] for each in (written, proto))
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, expected, atol=1 if quantized else 0.05)


def test_a_float16_input_may_be_an_output(rewritten):
    feed = {"x": np.array([-1, 2], np.float16)}
    proto = make_model(node("Relu", "x"), feed)
    declare_outputs(proto, ("x", TensorProto.FLOAT16, [2]), ("y", TensorProto.FLOAT16, [2]))
    outputs = run_onnxruntime(rewritten(load(proto)), feed)
    assert [(y.dtype, y.tolist()) for y in outputs.values()] == [("f2", [-1, 2]), ("f2", [0, 2])]


def test_an_input_keeps_its_default(rewritten):
    x, gain = floats(2, 4), np.array([3], np.float32)
    nodes = [node("MatMul", "x w", "a"), node("Mul", "a gain")]
    proto = make_model(nodes, {"x": x, "gain": gain}, {"w": floats(4, 4), "gain": gain})
    model = load(proto)

    written = rewritten(model)

    for feed in ({"x": x}, {"x": x, "gain": -gain}):
        expected = run_onnxruntime(proto, feed)["y"]
        assert_same(run(model, feed)["y"], expected)
        assert_same(run_onnxruntime(written, feed)["y"], expected)
    int8 = requant.quantize(model, [{"x": x}])
    np.testing.assert_allclose(run(int8, feed)["y"], expected, atol=0.3)


def test_what_a_gemm_adds_may_have_a_default(rewritten):
    x, offset = floats(2, 4), floats(4, seed=1)
    constants = {"w": floats(4, 4), "offset": offset}
    proto = make_model(node("Gemm", "x w offset"), {"x": x, "offset": offset}, constants)

    written = rewritten(load(proto))

    for feed in ({"x": x}, {"x": x, "offset": -offset}):
        assert_same(run_onnxruntime(written, feed)["y"], run_onnxruntime(proto, feed)["y"])


def test_weights_that_an_exporter_lists_as_inputs_are_constants():
    x, constants = floats(2, 4), {"w": floats(4, 4), "b": floats(4)}
    proto = make_model(
        [node("MatMul", "x w", "a"), node("Add", "a b")], {"x": x} | constants, constants
    )
    assert load(proto).summary().operators == {"FullyConnected": 1}


def listing_its_weights():
    shapes = {"k": (4, 2, 1, 1), "c": (4,), "w": (4, 4), "b": (4,), "v": (4, 4), "u": (4, 4)}
    constants = {name: floats(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}
    nodes = [
        node("Conv", "x k c", "a"),
        node("Flatten", "a", "f"),
        node("MatMul", "f w", "m"),
        node("Add", "m b", "s"),
        node("Gemm", "s v", "g"),
        node("Gemm", "g u", transB=1),
    ]
    feed = {"x": floats(3, 2, 1, 1)}
    return make_model(nodes, feed | constants, constants), feed, constants


def test_listed_weights_can_still_be_fed_to_the_written_file(rewritten):
    proto, feed, constants = listing_its_weights()

    written = rewritten(load(proto))

    for name, value in constants.items():
        other = feed | {name: floats(*value.shape, seed=9)}
        assert_same(run_onnxruntime(written, other)["y"], run_onnxruntime(proto, other)["y"])
    assert len(requant.quantize(load(written), [feed], method="naive").summary().int8_layers) == 4


def test_a_listed_weight_that_is_no_longer_read_cannot_be_fed(rewritten):
    proto, feed, constants = listing_its_weights()
    with pytest.raises(requant.Error, match="inputs are 'x'"):
        run(load(proto), feed | {"w": constants["w"]})
    int8 = rewritten(requant.quantize(load(proto), [feed], target="onnx"))
    assert [info.name for info in int8.graph.input] == ["x"]

    # The two are summed into one bias.
    constants = {"w": floats(4, 4), "a": floats(4, seed=1), "b": floats(4, seed=2)}
    nodes = [node("Gemm", "x w a", "g"), node("Add", "g b")]
    summed = rewritten(load(make_model(nodes, {"x": floats(2, 4)} | constants, constants)))
    assert [info.name for info in summed.graph.input] == ["x", "w"]


def test_the_opset_is_raised_for_all_nodes(rewritten):
    feed = {"x": floats(1, 2, 8, 8)}
    nodes = [
        node("Resize", "x - scales", "a", mode="linear", antialias=1),
        node("Split", "a", "b c", axis=1, num_outputs=2),
        node("ReduceMax", "c axes"),
    ]
    constants = {"scales": np.array([1, 1, 0.5, 0.5], np.float32), "axes": [2]}
    proto = make_model(nodes, feed, constants, opset=18)

    written = rewritten(load(proto))

    assert [opset.version for opset in written.opset_import] == [18]
    assert_same(run_onnxruntime(written, feed)["y"], run_onnxruntime(proto, feed)["y"])


# float32 holds none of their differences.
TIMES = 1.7e9 + np.random.default_rng(0).uniform(0, 9, (3, 4))
IN_FLOAT64 = {
    "difference": [node("Sub", "x start")],
    "function": [node("Sin", "x")],
    "floor": [node("Floor", "x", "f"), node("Cast", "f", to=TensorProto.INT64)],
    "clip": [node("Clip", "x start")],
    "mean": [node("ReduceMean", "x", "m", axes=[1]), node("Sub", "x m")],
    "sums": [node("CumSum", "x one")],
    "order": [node("ArgMax", "x", axis=1)],
    "comparison": [node("Less", "x start", "c"), node("Where", "c x start")],
    "softmax": [node("Softmax", "x")],
    "leaky": [node("Sub", "x start", "d"), node("LeakyRelu", "d", alpha=0.3)],
    "slopes": [node("Sub", "start x", "d"), node("PRelu", "d x")],
    "product": [node("Transpose", "x", "t"), node("MatMul", "x t")],
}


@pytest.mark.parametrize("name", IN_FLOAT64)
def test_float64_is_computed_as_such(rewritten, name):
    feed = {"x": TIMES}
    proto = make_model(IN_FLOAT64[name], feed, {"start": 1.7e9 + 4.25, "one": 1})
    expected = run_onnxruntime(proto, feed)["y"]
    model = load(proto)

    for results in (run(model, feed), run_onnxruntime(rewritten(model), feed)):
        assert results["y"].dtype == expected.dtype
        np.testing.assert_allclose(results["y"], expected, rtol=1e-13, atol=1e-6 * (name == "mean"))


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def centred(op, **attributes):
    return [node("Sub", "x start", "d"), node(op, "d", **attributes)]


WINDOW = {"kernel_shape": [2], "strides": [2]}
POOLED_OR_NORMALIZED = {
    "max": ([node("MaxPool", "x", **WINDOW)], lambda x, d: x.reshape(1, 3, 2, 2).max(3)),
    "average": ([node("AveragePool", "x", **WINDOW)], lambda x, d: x.reshape(1, 3, 2, 2).mean(3)),
    "global": ([node("GlobalAveragePool", "x")], lambda x, d: x.mean(2, keepdims=True)),
    "norm": ([node("GlobalLpPool", "x")], lambda x, d: np.linalg.norm(x, axis=2, keepdims=True)),
    "layer": ([node("LayerNormalization", "x four")], lambda x, d: 2 * standardized(x, 2)),
    "instance": (
        [node("InstanceNormalization", "x three three")],
        lambda x, d: 2 * standardized(x, 2) + 2,
    ),
    "group": (
        [node("GroupNormalization", "x three three", num_groups=1)],
        lambda x, d: 2 * standardized(x, (1, 2)) + 2,
    ),
    "batch": (
        [node("BatchNormalization", "x three three starts three", epsilon=2.0)],
        lambda x, d: d + 2,
    ),
    "unit": ([node("LpNormalization", "x", p=1)], lambda x, d: x / x.sum(2, keepdims=True)),
    "elu": (centred("Elu"), lambda x, d: np.where(d > 0, d, np.expm1(d))),
    "softplus": (centred("Softplus"), lambda x, d: np.log1p(np.exp(d))),
    "hard": (centred("HardSigmoid", alpha=0.25), lambda x, d: np.clip(d / 4 + 0.5, 0, 1)),
    "swish": (centred("HardSwish"), lambda x, d: d * np.clip(d / 6 + 0.5, 0, 1)),
}


@pytest.mark.parametrize("name", POOLED_OR_NORMALIZED)
def test_pooling_normalization_and_activations_keep_float64(name, tmp_path):
    """ONNX Runtime lacks most of them in float64."""
    nodes, formula = POOLED_OR_NORMALIZED[name]
    x, start = TIMES[None], 1.7e9 + 4.25
    constants = {"start": start, "starts": [start] * 3, "three": [2.0] * 3, "four": [2.0] * 4}
    model = load(make_model(nodes, {"x": x}, constants, opset=21))
    [path] = model.save(tmp_path / "x.onnx")
    onnx.checker.check_model(path, full_check=True)

    # Sums of such numbers round in their last digit, which a difference from the mean shows.
    atol = 1e-6 if name in ("layer", "instance", "group") else 0
    for each in (model, requant.load(path)):
        actual = run(each, {"x": x})["y"]
        assert actual.dtype == np.float64
        np.testing.assert_allclose(actual, formula(x, x - start), rtol=1e-13, atol=atol)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_an_old_softmax_in_float64_joins_the_last_axes(op):
    feed = {"x": TIMES.reshape(3, 2, 2)}
    proto = make_model(node(op, "x"), feed, opset=11)
    expected = run_onnxruntime(proto, feed)["y"]
    np.testing.assert_allclose(run(load(proto), feed)["y"], expected, rtol=1e-12, atol=1e-14)


def test_a_layer_in_a_float64_model_is_quantized(tmp_path):
    weight = floats(4, 8).astype(np.float64)
    nodes = [node("Sub", "x start", "a"), node("MatMul", "a w", "b"), node("Add", "b start")]
    np.save(tmp_path / "x.npy", TIMES)
    model = load(
        make_model(nodes, {"x": TIMES}, {"start": 1.7e9, "w": weight}, shapes={"x": ["n", 4]})
    )

    int8 = requant.quantize(model, tmp_path / "x.npy")

    assert len(int8.summary().int8_layers) == 1
    actual = run(int8, {"x": TIMES})["y"] - 1.7e9
    np.testing.assert_allclose(actual, (TIMES - 1.7e9) @ weight, atol=0.5)


def test_integers_keep_their_last_digits():
    whole = np.array([[4097, 100001]])
    check(node("Pow", "x two"), {"x": whole}, {"two": np.float32(2)})
    check(node("MatMul", "x w"), {"x": whole}, {"w": whole.T})
    check(node("MatMul", "x w"), {"x": np.stack([whole, whole + 1])}, {"w": whole[0]})


@pytest.mark.parametrize("shape", [(3,), (3, 2, 2)])
def test_batch_norm_that_is_not_spatial(shape):
    x = floats(2, 3, 2, 2)
    given = {name: abs(floats(*shape, seed=i)) + 0.5 for i, name in enumerate("sbmv")}
    proto = make_model(node("BatchNormalization", "x s b m v", spatial=0), {"x": x}, given, opset=8)
    s, b, m, v = (value.reshape(3, *(shape[1:] or (1, 1))) for value in given.values())
    assert_same(run(load(proto), {"x": x})["y"], (x - m) / np.sqrt(v + 1e-5) * s + b)
