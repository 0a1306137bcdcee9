"""A symbol keeps float64 outside its layers, and the package takes MXNet's arrays."""

import mxnet as mx
import numpy as np
import pytest

# float32 holds none of their differences.
START = 1.7e9 + 4.25
TIMES = 1.7e9 + np.random.default_rng(0).uniform(0, 9, (2, 3, 4, 4))
S = mx.sym


def in_both(package, folder, net, x, params):
    """requant's model and result, and MXNet's result."""
    params = {name: mx.nd.array(value, dtype="float64") for name, value in params.items()}
    mx.model.save_checkpoint(str(folder / "m"), 0, net, params, {})
    model = package.load(folder / "m")
    data = mx.nd.array(x, dtype=x.dtype)
    states = {name: params.pop(name) for name in net.list_auxiliary_states()}
    expected = net.bind(mx.cpu(), {"x": data, **params}, aux_states=states).forward()[0].asnumpy()
    [actual] = package.Session(model).run(data).values()
    return model, actual, expected


CASES = {
    "scalars": lambda x: (x - START) * 0.1 + 1 / (x - 1.7e9 + 1),
    "functions": lambda x: S.log2(S.square(x - START)) + S.rint(x) - S.trunc(x),
    "activations": lambda x: S.Activation(S.clip(x - START, -2, 3), act_type="softrelu"),
    "comparison": lambda x: S.where(x > START, x, -x),
    "mean": lambda x: S.broadcast_sub(x, S.max(x, axis=1, keepdims=True)),
    "max pooling": lambda x: S.Pooling(x, kernel=(2, 2), pool_type="max"),
    "average": lambda x: S.Pooling(x, kernel=(2, 2), pool_type="avg"),
    "softmax": lambda x: S.softmax(x, axis=1),
    "log_softmax": lambda x: S.log_softmax(x),
    "unit vectors": lambda x: S.L2Normalization(x, mode="channel"),
    "cast": lambda x: S.Cast(S.Cast(x - START, "float32"), "float64") + START,
    "index": lambda x: S.Cast(x, "int64"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_declared_float64_is_computed_as_such(package, tmp_path, name):
    net = CASES[name](S.var("x", dtype="float64"))
    _, actual, expected = in_both(package, tmp_path, net, TIMES, {})
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def test_a_cast_leads_from_float32_to_float64(package, tmp_path):
    net = S.Cast(S.var("x"), "float64") + START
    _, actual, expected = in_both(package, tmp_path, net, np.float32([[0.125, 3]]), {})
    assert actual.tolist() == expected.tolist() == [[START + 0.125, START + 3]]


def two_layers(net):
    net = S.Activation(S.FullyConnected(net, num_hidden=8, no_bias=True, name="a"), act_type="relu")
    return S.FullyConnected(net, num_hidden=2, no_bias=True, name="b")


@pytest.fixture
def weights(rng):
    return {"a_weight": rng.normal(size=(8, 48)), "b_weight": rng.normal(size=(2, 8))}


def test_an_input_takes_the_type_of_the_parameter_that_it_meets(package, tmp_path, weights):
    start = S.var("start", shape=(1,))
    net = S.broadcast_add(two_layers(S.broadcast_sub(S.var("x"), start)), start)
    model, actual, expected = in_both(package, tmp_path, net, TIMES, weights | {"start": [START]})
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual - START, expected - START, atol=1e-3)

    data = mx.nd.array(TIMES, dtype="float64")
    package.quantize(model, data, method="naive", output=tmp_path / "q-symbol.json")
    int8 = package.load(tmp_path / "q-symbol.json")
    assert int8.summary().int8_layers == ["a", "b"]
    assert int8.summary().operators["_requant_cast"] == 2
    [rounded] = package.Session(int8).run(data).values()
    np.testing.assert_allclose(rounded - START, expected - START, atol=2)


def test_a_network_with_only_weights_in_float64_is_float32(package, tmp_path, weights):
    model, actual, expected = in_both(
        package, tmp_path, two_layers(S.var("x")), TIMES - START, weights
    )
    assert set(model.summary().operators) == {"FullyConnected", "Activation"}
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-3)
