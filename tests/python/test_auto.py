"""What the default method mends by itself."""

import numpy as np
import pytest

import requant
from requant import sym


def run(model, x):
    return next(iter(requant.Session(model).run({"data": np.float32(x)}).values()))


def build(outputs, **params):
    return requant.Model.from_symbols(outputs, {k: np.float32(v) for k, v in params.items()})


def conv(data, name, filters, kernel=1, **attrs):
    return sym.Convolution(
        data, num_filter=filters, kernel=(kernel, kernel), no_bias=True, name=name, **attrs
    )


def dense(data, name, outputs):
    return sym.FullyConnected(data, num_hidden=outputs, no_bias=True, name=name)


def pixels(*channels):
    return np.float32(channels).T.reshape(-1, len(channels), 1, 1)


def all_int8(model, calib, **options):
    int8 = requant.quantize(model, calib, **options)
    assert int8.summary().float_layers == []
    return int8


def sqnr(model, int8, x):
    expected = run(model, x)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - run(int8, x)) ** 2))


def test_depthwise_channels_of_unlike_sizes():
    depthwise = conv(sym.var("data"), "dw", 2, num_group=2)
    weight, x = np.reshape([10, 0.01], (2, 1, 1, 1)), pixels(1, 1)
    alone = all_int8(build(depthwise, dw_weight=weight), [x])
    np.testing.assert_allclose(run(alone, x).ravel(), [10, 0.01], rtol=0.01)

    both = build(conv(sym.relu(depthwise), "pw", 1), dw_weight=weight, pw_weight=pixels(0.1, 100))
    assert run(all_int8(both, [x]), x).item() == pytest.approx(2, abs=0.05)


def test_an_outlier_after_silu():
    data = sym.var("data")
    model = build(dense(sym.elemwise_mul(data, sym.sigmoid(data)), "fc", 1), fc_weight=[[1]])
    calib = np.float32([*np.linspace(-4, 4, 100000), 200])[:, None]
    assert run(all_int8(model, [calib]), [[-1]]).item() == pytest.approx(-0.269, abs=0.03)


def test_a_batch_norm_that_cannot_be_folded():
    first = conv(sym.var("data"), "first", 2)
    norm = sym.BatchNorm(first, eps=1e-9, name="bn")
    model = build(
        [conv(sym.relu(norm), "last", 1), first],
        first_weight=np.eye(2).reshape(2, 2, 1, 1),
        last_weight=pixels(1, 1),
        bn_gamma=[1, 1],
        bn_beta=[0, 0],
        bn_moving_mean=[0, 0],
        bn_moving_var=[10000, 0.01],
    )
    calib = pixels(np.linspace(-100, 100, 64), np.linspace(-0.1, 0.1, 64))
    assert run(all_int8(model, [calib]), pixels(100, 0.1)).item() == pytest.approx(2, abs=0.05)


def test_one_channel_far_from_the_others(rng):
    model = build(dense(sym.var("data"), "fc", 1), fc_weight=[[0, 1, -1, 1]])
    calib = np.float32(rng.uniform(-0.5, 0.5, (256, 4)) + np.array([120, 0, 0, 0]))
    assert run(all_int8(model, [calib]), [[120, 0.3, -0.4, 0.2]]).item() == pytest.approx(
        0.9, abs=0.05
    )


def test_data_that_needs_no_smoothing_gets_none(rng):
    model = build(dense(sym.var("data"), "fc", 8), fc_weight=rng.normal(size=(8, 64)))
    int8 = all_int8(model, [np.float32(rng.uniform(-1, 1, (256, 64)))])
    assert "BatchNorm" not in int8.summary().operators


@pytest.mark.parametrize("other", ["first_scale", "first_output"])
def test_the_names_of_layers_do_not_matter(rng, other):
    weights = rng.normal(size=(2, 4, 4)) * np.array([1e-2, 1, 1, 1])
    calib = np.float32(rng.uniform(-0.5, 0.5, (256, 4)) + np.array([120, 0, 0, 0]))

    def outputs(name):
        layers = dense(sym.relu(dense(sym.var("data"), "first", 4)), name, 4)
        model = build(layers, first_weight=weights[0], **{f"{name}_weight": weights[1]})
        return run(all_int8(model, [calib]), calib)

    np.testing.assert_array_equal(outputs(other), outputs("second"))


BETWEEN = {
    "relu": sym.relu,
    "relu6": lambda x: sym.clip(x, a_min=0, a_max=6),
    "leaky": lambda x: sym.LeakyReLU(x, slope=0.1),
    "pooling": lambda x: sym.Pooling(sym.relu(x), kernel=(2, 2), pool_type="avg"),
    "residual": lambda x: sym.elemwise_add(sym.relu(x), sym.Pooling(x, kernel=(1, 1))),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_small_channels_are_lifted(rng, between):
    sizes = np.logspace(0, -2, 8).reshape(8, 1, 1, 1)
    wide = BETWEEN[between](conv(sym.var("data"), "first", 8))
    model = build(
        conv(wide, "last", 4),
        first_weight=rng.normal(size=(8, 4, 1, 1)) * sizes,
        last_weight=rng.normal(size=(4, 8, 1, 1)) / sizes.reshape(1, 8, 1, 1),
    )
    calib, other = np.float32(rng.uniform(-1, 1, (2, 32, 4, 8, 8)))
    plain = sqnr(model, all_int8(model, calib, method="mse"), other)
    assert sqnr(model, all_int8(model, calib), other) > max(34, plain + 15)


@pytest.mark.parametrize("method", ["auto", "naive", "entropy", "percentile", "mse"])
@pytest.mark.parametrize("order", [1, -1])
def test_batches_of_unequal_shapes(method, order):
    model = build(conv(sym.var("data"), "only", 1), only_weight=[[[[1]]]])
    batches = [np.float32(row).reshape(1, 1, 1, -1) for row in ([-7, 0, 1], [0, 1, 2, 3, 4])]
    int8 = all_int8(model, batches[::order], method=method)
    np.testing.assert_allclose(run(int8, [[[[-9, 9]]]]).ravel(), [-7, 4], atol=0.05)


def test_a_channel_that_is_seldom_active_keeps_more_room(rng):
    model = build(
        conv(sym.relu(conv(sym.var("data"), "first", 3, num_group=3)), "last", 3, num_group=3),
        first_weight=np.reshape([1, 0.1, 0.1], (3, 1, 1, 1)),
        last_weight=np.reshape([1, 10, 10], (3, 1, 1, 1)),
    )
    calib = np.float32(rng.uniform(0, 1, (32, 3, 4, 4)))
    calib[:, 2] = 0
    calib[0, 2] = 0.3
    x = np.float32(rng.uniform(0, 1, (1, 3, 16, 16)))
    errors = np.abs(run(all_int8(model, calib), x) - x).max(axis=(0, 2, 3))
    # The steady channel fills its range. The rare one goes to three times what it showed.
    assert errors[1] < 1.2 / 255
    assert errors[2] < 6 / 255


def test_no_code_is_spent_where_a_function_is_flat(rng):
    model = build(
        conv(sym.tanh(conv(sym.var("data"), "first", 8)), "last", 4),
        first_weight=rng.normal(size=(8, 4, 1, 1)) * 6,
        last_weight=rng.normal(size=(4, 8, 1, 1)),
    )
    calib, other = np.float32(rng.uniform(-1, 1, (2, 32, 4, 8, 8)))
    plain = sqnr(model, all_int8(model, calib, method="mse"), other)
    assert sqnr(model, all_int8(model, calib), other) > plain + 3


@pytest.mark.parametrize("shape", [(1, 4, 1, 1), (4, 1, 1), (1,), (4,), (1, 1, 4, 1)])
def test_a_constant_for_each_channel_becomes_a_bias(rng, shape):
    shifted = sym.broadcast_add(conv(sym.var("data"), "first", 4), sym.var("shift"))
    model = build(
        conv(sym.relu(shifted), "last", 4),
        first_weight=rng.normal(size=(4, 4, 1, 1)),
        shift=rng.normal(size=shape),
        last_weight=rng.normal(size=(4, 4, 1, 1)),
    )
    calib, other = np.float32(rng.uniform(-1, 1, (2, 32, 4, 4, 4)))
    along_pixels = shape in [(4,), (1, 1, 4, 1)]
    for int8 in [
        all_int8(model, calib),
        all_int8(model, None, statistics=requant.calibrate(model, calib)),
    ]:
        assert ("_contrib_quantized_elemwise_add" in int8.summary().operators) == along_pixels
        assert sqnr(model, int8, other) > 30


def test_a_transposed_convolution_is_rounded_for_its_data(rng):
    layer = sym.Deconvolution(
        sym.var("data"), num_filter=4, kernel=(4, 4), stride=(2, 2), no_bias=True, name="up"
    )
    model = build(layer, up_weight=rng.normal(size=(16, 4, 4, 4)))
    # All channels are alike, and codes hold them exactly.
    calib, other = np.float32(rng.integers(0, 256, (2, 32, 1, 8, 8))).repeat(16, axis=2)
    nearest = sqnr(model, all_int8(model, None, ranges={"data": (0, 255)}), other)
    assert sqnr(model, all_int8(model, calib), other) > nearest + 6


@pytest.fixture
def peaks_that_do_not_matter(rng):
    """Rare large values widen a range, but a later layer's clip would have cut them anyway."""
    second = conv(sym.relu(conv(sym.var("data"), "first", 1)), "second", 1)
    outputs = sym.clip(second, a_min=0, a_max=1)
    model = build(outputs, first_weight=np.full((1, 16, 1, 1), 0.25), second_weight=[[[[1]]]])
    data = rng.uniform(0, 0.25, (2, 32, 16, 8, 8))
    data[:, :, :, 0, 0] *= rng.uniform(0, 8, (2, 32, 1))
    return model, *np.float32(data)


def test_a_range_is_narrowed_where_the_outputs_gain(peaks_that_do_not_matter):
    model, calib, other = peaks_that_do_not_matter
    unmeasured = all_int8(model, None, statistics=requant.calibrate(model, calib))
    assert sqnr(model, all_int8(model, calib), other) > sqnr(model, unmeasured, other) + 3


def test_saved_ranges_give_the_same_model(model, samples, saved_bytes, tmp_path):
    path, calib = tmp_path / "ranges.json", samples[0][:24]
    first = saved_bytes(requant.quantize(model, calib, save_ranges=path))
    assert saved_bytes(requant.quantize(model, calib, ranges=path)) == first


def test_a_few_large_inputs_of_a_recurrent_layer_are_not_rounded(rng):
    inputs, units = 6, 24
    layer = sym.RNN(
        sym.var("data"),
        sym.var("weights"),
        sym.var("state"),
        mode="rnn_tanh",
        state_size=units,
        num_layers=1,
    )
    weights = rng.normal(size=units * (inputs + units + 2)) / 8
    weights[: units * inputs] *= 4
    model = build(layer, weights=weights, state=np.zeros((1, 16, units)))
    calib, other = np.float32(rng.uniform(-255, 255, (2, 20, 16, inputs)))
    rounded = sqnr(model, all_int8(model, [calib], method="naive"), other)
    assert sqnr(model, all_int8(model, [calib]), other) > rounded + 20


@pytest.fixture
def layers(rng):
    data, params = sym.var("data"), {}
    for index in range(4):
        data = sym.tanh(conv(data, f"conv{index}", 8))
        params[f"conv{index}_weight"] = rng.normal(size=(8, 8, 1, 1)) / 2
    return build(data, **params), np.float32(rng.normal(size=(32, 8, 6, 6)))


def test_a_goal_is_met_with_few_repairs(layers):
    model, calib = layers
    wanted = sqnr(model, all_int8(model, calib), calib[7::8]) + 2
    repaired = requant.quantize(model, calib, min_sqnr=wanted)
    assert sqnr(model, repaired, calib[7::8]) >= wanted
    assert len(repaired.summary().int8_layers) >= 2


def test_a_missed_goal_gives_the_best_model_and_its_loss(layers):
    model, calib = layers
    scores = []

    def metric(candidate):
        scores.append(-float(np.abs(run(candidate, calib) - run(model, calib)).mean()))
        return scores[-1]

    with pytest.raises(requant.GoalMissedError, match="3 trials") as missed:
        requant.quantize(model, calib, metric=metric, max_drop=0, max_trials=3)
    of_float, *trials = scores
    assert (of_float, len(trials)) == (0, 3)
    assert missed.value.drop == -max(trials) == -metric(missed.value.model)
    assert missed.value.model.summary().int8_layers


def test_the_same_input_gives_the_same_file(model, samples, saved_bytes):
    first, second = (requant.quantize(model, samples[0][:24]) for _ in range(2))
    assert saved_bytes(first) == saved_bytes(second)
