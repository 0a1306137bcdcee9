"""requant's quantized operators under mx.nd and mx.sym, and living in one process with others."""

import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest

from harness.locations import CHECKOUT

pytestmark = pytest.mark.usefixtures("plugin")

# Whole multiples of the step 0.5, so that nothing is rounded.
VALUES = np.float32([[-10, 0, 0.5], [3, 100, 117.5]])
RANGE = {"out_type": "uint8", "min_calib_range": -10, "max_calib_range": 117.5}


def test_uint8_has_a_zero_point():
    codes, low, high = mx.nd.requant_quantize_v2(mx.nd.array(VALUES), **RANGE)
    assert codes.dtype == np.uint8
    np.testing.assert_array_equal(codes.asnumpy(), VALUES * 2 + 20)
    np.testing.assert_array_equal(mx.nd.requant_dequantize(codes, low, high).asnumpy(), VALUES)


def test_a_convolution_has_exact_sums():
    rng = np.random.default_rng(0)
    data = rng.integers(200, 256, (2, 16, 5, 6))
    weight = rng.integers(100, 128, (4, 16, 3, 3))
    attrs = {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
    ends = [mx.nd.array([end]) for end in (0, 1, -1, 1)]
    codes = mx.nd.array(data, dtype="uint8"), mx.nd.array(weight, dtype="int8")
    sums, _, _ = mx.nd.requant_quantized_conv(*codes, *ends, **attrs)
    expected = mx.nd.Convolution(*(x.astype("float64") for x in codes), **attrs)
    np.testing.assert_array_equal(sums.asnumpy(), expected.asnumpy())


def softmax_in_8_bits(namespace, x):
    """MXNet has no quantized softmax."""
    codes = namespace.requant_quantize_v2(x, out_type="int8")
    return namespace.requant_dequantize(*namespace.requant_quantized_softmax(*codes))


def test_a_symbol_of_them_is_saved_and_run():
    symbol = mx.sym.load_json(softmax_in_8_bits(mx.sym, mx.sym.var("x")).tojson())
    assert symbol.infer_shape(x=(4, 5))[1] == [(4, 5)]
    x = mx.nd.array(np.random.default_rng(0).normal(size=(4, 5)))
    np.testing.assert_allclose(symbol.eval(x=x)[0].asnumpy(), x.softmax().asnumpy(), atol=0.01)


def test_gradients_are_zero():
    x = mx.nd.array(VALUES)
    x.attach_grad()
    with mx.autograd.record():
        y = softmax_in_8_bits(mx.nd, x) + 3 * x
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), np.full_like(VALUES, 3))


def test_errors_reach_python():
    x = mx.nd.array(VALUES)
    with pytest.raises(mx.MXNetError, match="the attribute 'typo' is unknown"):
        mx.nd.requant_quantize_v2(x, typo=1)
    with pytest.raises(mx.MXNetError, match="float32"):
        mx.nd.requant_dequantize(x, mx.nd.zeros(1), mx.nd.ones(1))
    with pytest.raises(mx.MXNetError, match="is invalid"):
        mx.nd.requant_dequantize(x.astype("int8"), mx.nd.ones(1), mx.nd.zeros(1)).asnumpy()


GLOBALLY = "import ctypes, mxnet; ctypes.CDLL(mxnet.base._LIB._name, ctypes.RTLD_GLOBAL)"


@pytest.mark.parametrize(
    "imports",
    [
        "import mxnet, onnxruntime, requant",
        "import requant, onnxruntime, mxnet",
        f"{GLOBALLY}; import onnxruntime, requant",
    ],
)
def test_each_runtime_keeps_its_own_kernels_and_threads(imports, tmp_path):
    script = f"""
{imports}
import mxnet as mx, numpy as np
prefix = "{CHECKOUT}/examples/fashion_mnist/fashion"
x = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)
model = requant.load(prefix)
model.save("fashion.onnx")
mx.library.load(requant.mxnet.library_path(), verbose=False)
symbol, args, aux = mx.model.load_checkpoint(prefix, 0)
args["data"] = mx.nd.array(x)
own = symbol.bind(mx.cpu(), args, aux_states=aux, grad_req="null")
in_float = "Convolution,FullyConnected"
fast = symbol.optimize_for("requant", args, aux, exclude_ops=in_float, threads=2)
for _ in range(3):
    expected = own.forward()[0].asnumpy()
    for actual in (
        fast.eval(**args)[0].asnumpy(),
        requant.Session(model, threads=2).run(x)["scores_output"],
        onnxruntime.InferenceSession("fashion.onnx").run(None, {{"data": x}})[0],
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=300)
