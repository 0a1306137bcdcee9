"""Building graphs with requant.sym."""

import subprocess
import sys

import numpy as np
import pytest

import requant
from harness.locations import CHECKOUT, UnavailableError
from python_support import evaluate
from requant import Model, sym

X = np.array([[1, -2, 4], [8, 0.5, -1]], np.float32)
x = sym.var("x")


def test_a_network_is_built_quantized_and_saved(rng, tmp_path):
    data = sym.var("data", shape=(None, 3, 4, 4), dtype="float32")
    net = sym.Convolution(data, kernel=(1, 1), num_filter=8, no_bias=True, name="conv")
    net = sym.Activation(data=net, act_type="relu")
    net = sym.FullyConnected(net, num_hidden=np.int64(5), name="fc")
    conv, fc, bias = (rng.normal(size=shape) for shape in [(8, 3, 1, 1), (5, 128), 5])
    model = Model.from_symbols(net, {"conv_weight": conv, "fc_weight": fc, "fc_bias": bias})
    assert model.inputs == [requant.TensorInfo("data", np.dtype("float32"), (None, 3, 4, 4))]
    assert model.outputs == [requant.TensorInfo("fc_output", np.dtype("float32"), (None, 5))]

    batch = rng.normal(size=(32, 3, 4, 4))
    hidden = np.einsum("nchw,oc->nohw", batch, conv[:, :, 0, 0]).clip(0).reshape(32, -1)
    model.save(tmp_path / "net-symbol.json")
    outputs = requant.Session(requant.load(tmp_path / "net")).run(batch)
    np.testing.assert_allclose(outputs["fc_output"], hidden @ fc.T + bias, atol=1e-4)
    int8 = requant.quantize(model, batch)
    assert int8.summary().int8_layers == ["conv", "fc"]
    assert requant.compare(model, int8, batch).outputs[0].sqnr_db > 30


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (a + b) * (a - b) / b,
        lambda a, b: (a + 1) * 3 - b / 4 - 0.1,
        lambda a, b: (1 + a) + (2 - b) * (np.float32(3) * a) + 4 / -b,
    ],
)
def test_arithmetic_broadcasts_like_numpy(formula):
    actual = evaluate(formula(sym.var("a"), sym.var("b")), a=X, b=X[:1])
    np.testing.assert_allclose(actual, formula(X, X[:1]), rtol=1e-6)


def test_num_args_is_filled_in():
    np.testing.assert_array_equal(evaluate(sym.concat(x, -x, x, dim=0), x=X), np.r_[X, -X, X])
    np.testing.assert_array_equal(evaluate(sym.add_n(x, arg1=x), x=X), 2 * X)


def test_several_outputs():
    parts = sym.split(x, num_outputs=3, axis=1, name="s")
    assert len(parts) == 3
    for part in (parts[2], parts[-1], parts["output2"]):
        np.testing.assert_array_equal(evaluate(part, x=X), X[:, 2:])
    np.testing.assert_array_equal(evaluate(sym.Concat(*parts), x=X), X)
    names = [output.name for output in Model.from_symbols([parts, sym.relu(x, name="r")]).outputs]
    assert names == ["s_output0", "s_output1", "s_output2", "r_output"]
    with pytest.raises(IndexError, match="no output 3"):
        parts[3]
    with pytest.raises(KeyError, match="output0"):
        parts["first"]
    with pytest.raises(requant.Error, match="3 outputs"):
        sym.relu(parts)


def test_quantized_operators_with_and_without_their_prefix():
    codes, low, high = sym.contrib.quantize_v2(
        x, out_type=np.int8, min_calib_range=-127.0, max_calib_range=127.0
    )
    product = sym.quantized_elemwise_mul(
        lhs=codes, rhs=codes, lhs_min=low, lhs_max=high, rhs_min=low, rhs_max=high
    )
    model = Model.from_symbols({"codes": product[0], "real": sym._contrib_dequantize(*product)})
    outputs = requant.Session(model).run(X)
    np.testing.assert_array_equal(outputs["codes"], np.int32(X.round() ** 2), strict=True)
    np.testing.assert_allclose(outputs["real"], X.round() ** 2, rtol=1e-6)


def test_parameters_are_copied_and_shared_by_name():
    weight = np.ones(3, np.float32)
    model = Model.from_symbols({"y": x * sym.var("w") + sym.var("w")}, {"w": weight, "unused": 0})
    weight[:] = 0
    np.testing.assert_array_equal(requant.Session(model).run(X)["y"], X + 1)


def test_a_label_is_left_out():
    model = Model.from_symbols(sym.SoftmaxOutput(x, label=sym.var("label")))
    assert [info.name for info in model.inputs] == ["x"]


def test_a_graph_deeper_than_the_recursion_limit():
    net = x
    for _ in range(sys.getrecursionlimit() + 1):
        net = sym.BlockGrad(net)
    np.testing.assert_array_equal(evaluate(net, x=X), X)


def test_operators_can_be_found():
    assert {"var", "Convolution", "concat", "quantize_v2"} <= set(dir(sym))
    assert "num_filter" in sym.Convolution.__doc__
    assert "relu" not in dir(sym.contrib)
    with pytest.raises(AttributeError, match="Did you mean 'Convolution'"):
        sym.Convolutoin(x)


def layer(**inputs):
    return sym.FullyConnected(sym.var("x", (1, 3)), num_hidden=2, no_bias=True, name="fc", **inputs)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sym.softmax(x, axes=1), "'axes' is unknown"),
        (lambda: sym.relu(x, axis=1), "takes no attributes"),
        (lambda: sym.FullyConnected(x), "num_hidden"),
        (lambda: sym.relu(x, x), "given 2 inputs"),
        (lambda: sym.relu(x, data=x), "both by position and by name"),
        (lambda: layer(bias=x), "no input 'bias'"),
        (lambda: Model.from_symbols(layer()), r"no array for \['fc_weight'\]"),
        (lambda: Model.from_symbols(layer(), {"fc_weight": X.T}), "node 'fc'"),
        (lambda: Model.from_symbols(sym.var("w", (3, 2)), {"w": X}), "declared with the shape"),
        (lambda: Model.from_symbols(sym.var("w", dtype="int8"), {"w": X}), "declared as int8"),
        (lambda: Model.from_symbols(sym.var("a", (1,)) + sym.var("a", (2,))), "declared as both"),
        (lambda: Model.from_symbols([]), "no outputs"),
    ],
)
def test_a_bad_graph(build, message):
    with pytest.raises(requant.Error, match=message):
        build()


@pytest.mark.parametrize(
    "build", [lambda: sym.relu(X), lambda: layer(weight=X), lambda: x + X, lambda: X * x]
)
def test_an_array_is_no_symbol(build):
    with pytest.raises(TypeError, match="must be a Symbol"):
        build()


def test_a_plugin_adds_an_operator():
    plugin = CHECKOUT / "build/lib/libsigned_sqrt.so"
    if not plugin.exists():
        raise UnavailableError(f"needs {plugin}, which ./dev test builds")
    # In a process of its own, since a plugin cannot be unloaded.
    script = f"""
import requant
from requant import sym
assert not hasattr(sym, "signed_sqrt")
requant.load_plugin({str(plugin)!r})
model = requant.Model.from_symbols(sym.signed_sqrt(sym.var("x"), name="y"))
print(requant.Session(model).run([4.0, -9.0])["y_output"].tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2.0, -3.0]\n"


def test_a_missing_plugin(tmp_path):
    with pytest.raises(requant.Error, match=r"absent\.so"):
        requant.load_plugin(tmp_path / "absent.so")
