"""Quantized models as QDQ: right in every case, and in integer kernels for the onnx target."""

import warnings

import numpy as np
import onnx
import pytest

import requant
from export_support import export, operators_in
from harness.metrics import sqnr_db
from onnx_support import floats, load, run, run_onnxruntime
from peers import compile_openvino, fused_by_onnxruntime, openvino_layer_types
from requant import sym

pytestmark = pytest.mark.filterwarnings("ignore:the model was not quantized for the target")


class Network:
    """Layers with seeded weights, on one input "x"."""

    def __init__(self, *shape):
        self.shape, self.params = shape, {}
        self.x = sym.var("x", (None, *shape))

    def parameter(self, *shape, gain=1.0):
        name = f"p{len(self.params)}"
        self.params[name] = gain * floats(*shape, seed=len(self.params))
        return sym.var(name)

    def layer(self, operator, x, weight, outputs, **attrs):
        gain = float(np.sqrt(2 * outputs / np.prod(weight)))
        parameters = self.parameter(*weight, gain=gain), self.parameter(outputs, gain=0.2)
        return operator(x, *parameters, no_bias=False, **attrs)

    def conv(self, x, inputs, outputs, size=3, groups=1):
        window = {"kernel": (size, size), "pad": (size // 2,) * 2, "num_group": groups}
        weight = (outputs, inputs // groups, size, size)
        return self.layer(sym.Convolution, x, weight, outputs, num_filter=outputs, **window)

    def deconv(self, x, inputs, outputs, groups):
        window = {"kernel": (2, 2), "stride": (2, 2), "num_group": groups}
        weight = (inputs, outputs // groups, 2, 2)
        return self.layer(sym.Deconvolution, x, weight, outputs, num_filter=outputs, **window)

    def dense(self, x, inputs, outputs, **attrs):
        weight = (outputs, inputs)
        return self.layer(sym.FullyConnected, x, weight, outputs, num_hidden=outputs, **attrs)

    def ending_in(self, y):
        """The model, calibration data, and another feed."""
        model = requant.Model.from_symbols({"y": y}, self.params)
        return model, floats(32, *self.shape), {"x": floats(4, *self.shape, seed=1)}


def residual():
    net = Network(3, 12, 12)
    x = sym.relu(net.conv(net.x, 3, 16))
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pooling_convention="full")
    x = sym.relu(net.conv(sym.relu(net.conv(x, 16, 32)), 32, 32) + net.conv(x, 16, 32, 1))
    x = sym.relu(x + net.conv(x, 32, 32, 1))
    x = sym.Pooling(x, global_pool=True, pool_type="avg")
    return net.ending_in(net.dense(x, 32, 10))


def mobile():
    net = Network(1, 8, 8)
    x = sym.clip(net.conv(net.x, 1, 16), a_min=0, a_max=6)
    x = sym.LeakyReLU(net.conv(x, 16, 16, groups=16))
    x = sym.Concat(x * sym.sigmoid(net.conv(x, 16, 16, 1)), net.conv(x, 16, 8, groups=2))
    x = sym.UpSampling(x, scale=2, sample_type="nearest")
    return net.ending_in(net.conv(x, 24, 4))


def attention():
    net = Network(6, 16)
    q, k, v = (net.dense(net.x, 16, 16, flatten=False) for _ in range(3))
    x = sym.batch_dot(sym.softmax(sym.batch_dot(q, k, transpose_b=True) / 8), v)
    x = sym.LeakyReLU(net.dense(x, 16, 32, flatten=False), act_type="gelu")
    return net.ending_in(net.dense(sym.Flatten(x), 6 * 32, 5))


def unusual():
    net = Network(4, 6, 6)
    x = sym.LeakyReLU(net.deconv(net.x, 4, 8, groups=1), net.parameter(8), act_type="prelu")
    variance = sym.square(net.parameter(8)) + 1
    x = sym.BatchNorm(x, net.parameter(8), net.parameter(8), net.parameter(8), variance)
    x = sym.Pad(sym.clip(x + 0.5, a_min=-1, a_max=2), mode="edge", pad_width=(0,) * 4 + (1,) * 4)
    left, right = sym.split(sym.transpose(x, axes=(0, 1, 3, 2)), num_outputs=2)
    x = sym.Pooling(sym.tanh(left) + right, kernel=(2, 2), pool_type="avg")
    return net.ending_in(net.deconv(net.conv(x, 4, 4), 4, 6, groups=2))


def embedding():
    net = Network(5)
    table = net.parameter(4, 8)
    x = sym.Embedding(sym.abs(net.x) * 2, table, input_dim=4, output_dim=8)
    return net.ending_in(net.dense(x, 8, 6, flatten=False))


FUSING = [residual, mobile, attention, embedding]


@pytest.mark.parametrize("method", ["naive", "none"])
@pytest.mark.parametrize(
    ("target", "mode"),
    [("onnx", "smart"), ("requant", "smart"), ("requant", "full"), ("mxnet", "smart")],
)
@pytest.mark.parametrize("network", [*FUSING, unusual])
def test_the_file_rounds_where_the_model_does(network, target, mode, method):
    model, calib, feed = network()
    int8 = requant.quantize(model, calib, target=target, mode=mode, method=method)
    proto = export(int8)

    exact, ours = run(model, feed)["y"], run(int8, feed)["y"]
    # With the same ranges, only a rare tie rounds the other way. Others' differ in places.
    margin = 6 if method == "naive" else -3
    for theirs in (run_onnxruntime(proto, feed)["y"], run(load(proto), feed)["y"]):
        assert sqnr_db(ours, theirs) > sqnr_db(exact, ours) + margin
        assert sqnr_db(exact, theirs) > sqnr_db(exact, ours) - 2
    assert onnx.TensorProto.INT8 in {x.data_type for x in proto.graph.initializer}


@pytest.mark.parametrize("network", FUSING)
def test_the_onnx_target_runs_in_integer_kernels_and_loses_nothing(network):
    model, calib, feed = network()
    # A decibel shows only among many results.
    feed = {"x": floats(128, *feed["x"].shape[1:], seed=2)}
    proto = export(requant.quantize(model, calib, target="onnx"))
    exact = run(model, feed)["y"]
    unfused = sqnr_db(exact, run_onnxruntime(proto, feed)["y"])
    between_activations = model.summary().operators.get("batch_dot", 0)
    layers = sum(op in {"Conv", "Gemm", "MatMul"} for op in operators_in(proto))
    layers -= between_activations

    fused = fused_by_onnxruntime(proto)
    integer = ("QLinearConv", "QGemm", "QLinearMatMul", "MatMulIntegerToFloat")
    assert sum(fused[op] for op in integer) == layers, fused
    assert sqnr_db(exact, run_onnxruntime(proto, feed, optimize=True)["y"]) > unfused - 1

    compiled = compile_openvino(proto)
    types = openvino_layer_types(compiled)
    assert len(types) == layers
    assert set(types) <= {"u8", "i8"}
    assert sqnr_db(exact, compiled(feed)[0]) > unfused - 1


def test_a_residual_network_leaves_nothing_in_float():
    model, calib, _ = residual()
    fused = fused_by_onnxruntime(export(requant.quantize(model, calib, target="onnx")))
    assert (fused["QuantizeLinear"], fused["DequantizeLinear"], fused["QLinearAdd"]) == (1, 0, 2)


@pytest.mark.parametrize("channels", [1, 3, 4, 5, 16])
def test_no_peer_saturates_on_the_largest_codes(channels):
    net = Network(channels, 8, 8)
    model, _, _ = net.ending_in(net.conv(net.x, channels, 32))
    feed = {"x": (floats(8, channels, 8, 8) > -1).astype(np.float32)}
    int8 = requant.quantize(model, feed["x"], target="onnx", method="naive")
    proto, ours = export(int8), run(int8, feed)["y"]

    for theirs in (run_onnxruntime(proto, feed, optimize=True), compile_openvino(proto)(feed)):
        assert np.abs(theirs["y"] - ours).max() < 1.01 * np.ptp(ours) / 255


def test_ranges_at_run_time_fuse_into_matrix_products():
    net = Network(6, 16)
    model, _, _ = net.ending_in(net.dense(net.x, 16, 8, flatten=False))
    fused = fused_by_onnxruntime(export(requant.quantize(model, target="onnx", method="none")))
    assert fused["DynamicQuantizeMatMul"] + fused["MatMulIntegerToFloat"] == 1, fused


def test_only_another_target_is_warned_of(tmp_path):
    model, calib, _ = residual()
    with pytest.warns(UserWarning, match="may not fuse"):
        requant.quantize(model, calib).save(tmp_path / "x.onnx")
    with warnings.catch_warnings(action="error"):
        requant.quantize(model, calib, target="onnx").save(tmp_path / "x.onnx")
        model.save(tmp_path / "x.onnx")


@pytest.mark.parametrize("target", ["onnx", "requant"])
def test_the_file_holds_no_float_copy_of_the_weights(tmp_path, target):
    net = Network(1024, 1, 1)
    model, calib, _ = net.ending_in(net.conv(net.x, 1024, 1024, 1))
    int8 = requant.quantize(model, calib, target=target, method="naive")
    for name in ("x.onnx", "x-symbol.json"):
        assert sum(file.stat().st_size for file in int8.save(tmp_path / name)) <= 1_100_000


def test_sums_in_a_range_of_the_run_are_refused_as_an_output(tmp_path):
    left, right = (sym.contrib.quantize_v2(sym.var(name, (2, 2))) for name in "ab")
    sums = sym.contrib.quantized_elemwise_add(
        left[0], right[0], left[1], left[2], right[1], right[2]
    )
    with pytest.raises(requant.Error, match="read as 8-bit integers"):
        requant.Model.from_symbols(sums[0]).save(tmp_path / "x.onnx")
    assert list(tmp_path.iterdir()) == []
