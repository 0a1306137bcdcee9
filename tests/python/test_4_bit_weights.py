"""Quantizing with weight_bits=4."""

import pickle

import numpy as np
import pytest

import requant
from requant import sym

pytestmark = pytest.mark.filterwarnings("ignore:.*too alike")

WIDTH = 64


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def dense(data, name, outputs=WIDTH):
    return sym.FullyConnected(data, num_hidden=outputs, no_bias=True, flatten=False, name=name)


def build(output, **params):
    return requant.Model.from_symbols(output, {k: np.float32(v) for k, v in params.items()})


def run(model, x, threads=1):
    return next(iter(requant.Session(model, threads=threads).run({"data": x}).values()))


def sqnr(model, other, x):
    expected = run(model, x)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - run(other, x)) ** 2))


def four(model, calib, **options):
    return requant.quantize(model, calib, weight_bits=4, threads=1, **options)


def one_layer():
    return build(dense(sym.var("data"), "fc"), fc_weight=normal(0, WIDTH, WIDTH))


def branches(*gains):
    """The sum of layers that read the same data, each so much louder than the others."""
    data = sym.var("data")
    layers = [dense(data, f"fc{i}") for i in range(len(gains))]
    weights = {f"fc{i}_weight": normal(i, WIDTH, WIDTH) * g for i, g in enumerate(gains)}
    return build(sum(layers[1:], layers[0]), **weights)


def language_model(sharpness, layers=4):
    """Its last layer is tied to its embedding, and its data has a few loud channels."""
    table = normal(0, 96, WIDTH)
    x = sym.Embedding(sym.var("data"), input_dim=96, output_dim=WIDTH, name="words")
    params = {"words_weight": table, "head_weight": table}
    for i in range(layers):
        x = x + dense(sym.tanh(x), f"fc{i}")
        params[f"fc{i}_weight"] = normal(i + 1, WIDTH, WIDTH) / 4
    params["loudness"] = sharpness * np.where(np.arange(WIDTH) % 16, 1, 8)
    return build(dense(sym.broadcast_mul(x, sym.var("loudness")), "head", 96), **params)


def token_ids(seed):
    return np.random.default_rng(seed).integers(0, 96, (16, 24)).astype(np.float32)


def test_weights_take_four_and_a_half_bits_and_beat_the_nearest_codes():
    model, x = one_layer(), normal(1, 256, WIDTH)
    small = four(model, None, method="none")
    assert small.summary().int4_layers == ["fc"]
    assert small.summary().parameter_bytes == WIDTH * WIDTH * 4.5 / 8
    groups = normal(0, WIDTH, WIDTH).reshape(-1, 32)
    steps = np.ptp(groups, axis=1, keepdims=True) / 15
    nearest = (np.round(groups / steps) * steps).reshape(WIDTH, WIDTH)
    plain = build(dense(sym.var("data"), "fc"), fc_weight=nearest)
    assert sqnr(model, small, x) > sqnr(model, plain, x)


def test_gptq_gains_where_the_inputs_go_together():
    mix = normal(2, 8, WIDTH)
    calib, x = (normal(s, 512, 8) @ mix + normal(s, 512, WIDTH) / 10 + 3 for s in (3, 4))
    model = one_layer()
    with_gptq, without = four(model, calib), four(model, calib, disable="gptq")
    assert sqnr(model, with_gptq, x) > sqnr(model, without, x) + 6


def test_the_layer_that_suffers_most_keeps_8_bits():
    small = four(branches(1, 1, 5, 1), normal(9, 64, WIDTH))
    assert small.summary().int4_layers == ["fc0", "fc1", "fc3"]
    assert len(small.summary().int8_layers) == 4


def test_layers_that_suffer_alike_all_take_4_bits_and_are_not_repaired():
    model, x = branches(1, 1, 1, 1), normal(9, 64, WIDTH)
    small = four(model, x)
    assert len(small.summary().int4_layers) == 4
    assert 19 < sqnr(model, small, x) < 24


def test_a_goal_takes_only_as_many_layers_to_8_bits_as_it_needs():
    model, x = branches(1, 1, 1, 1), normal(9, 64, WIDTH)
    small = four(model, x, min_sqnr=23)
    assert len(small.summary().int4_layers) in (1, 2)
    assert sqnr(model, small, x) > 23


def test_a_tied_table_is_stored_once_and_is_read_as_it_was():
    model, ids = language_model(0.02), token_ids(0)
    small = four(model, ids)
    summary = small.summary()
    assert summary.operators["_requant_grouped_embedding"] == 1
    bits = {name: 4.5 if name in summary.int4_layers else 8.5 for name in summary.int8_layers}
    codes = sum((96 if name == "head" else WIDTH) * WIDTH * n / 8 for name, n in bits.items())
    assert summary.parameter_bytes - codes < 96 * WIDTH / 2
    assert sqnr(model, small, token_ids(1)) > 15


def test_the_bits_depend_on_neither_files_nor_threads_nor_other_rows(tmp_path):
    ids = token_ids(0)
    small = four(language_model(0.02), ids)
    expected = run(small, ids)
    small.save(tmp_path / "small-symbol.json")
    for again in (requant.load(tmp_path / "small-symbol.json"), pickle.loads(pickle.dumps(small))):
        np.testing.assert_array_equal(run(again, ids, threads=2), expected)
    np.testing.assert_array_equal(run(small, ids[2:3, 5:6]), expected[2:3, 5:6])


def test_tokens_may_diverge_further_with_4_bits():
    """The models differ by a constant, whose divergence is known whatever the weights are."""

    def model_with(bias):
        layer = sym.FullyConnected(sym.var("data"), num_hidden=16, flatten=False, name="logits")
        return build(layer, logits_weight=np.zeros((16, WIDTH)), logits_bias=bias)

    x, first = normal(0, 16, 4, WIDTH), np.arange(16) == 0
    reference = model_with(first * 0.1)
    for lead, is_sound in [(1.8, True), (2.5, False)]:
        other = model_with(first * lead)
        checks = [
            requant.compare(reference, requant.quantize(other, method="none", weight_bits=bits), x)
            for bits in (8, 4)
        ]
        assert checks[0].damage
        assert (0.1 < checks[1].outputs[0].kl_divergence < 0.2) == is_sound
        assert (not checks[1].damage) == is_sound


def test_repair_widens_weights_only_where_tokens_diverge_too_far():
    def quantized(sharpness, **options):
        model = language_model(sharpness, layers=8)
        small = four(model, token_ids(0), allow_damage=True, **options)
        [error] = requant.compare(model, small, token_ids(1)).outputs
        return len(small.summary().int4_layers), error.kl_divergence

    assert quantized(0.02)[0] == 8
    assert quantized(0.15, disable="repair")[1] > 0.25
    layers, divergence = quantized(0.15)
    assert 5 <= layers < 8
    assert divergence < 0.2


def test_a_model_that_4_bits_damage_keeps_half_of_its_weights_in_them(tmp_path):
    with pytest.warns(UserWarning, match="damaged.*nodes at fault"):
        small = four(language_model(3), token_ids(0), report=tmp_path / "report.html")
    assert len(small.summary().int4_layers) >= 2
    assert small.summary().float_layers == []
    assert "fc3" in (tmp_path / "report.html").read_text()


def test_a_recipe_can_have_other_groups():
    model, x = branches(1, 1), normal(9, 64, WIDTH)
    recipe = requant.choose_recipe(model, x, weight_bits=4)
    assert (recipe.nodes["fc0"].weight_bits, recipe.nodes["fc0"].weight_group) == (4, 32)
    usual = sqnr(model, requant.quantize_graph(recipe), x)
    recipe.nodes["fc0"].weight_group = recipe.nodes["fc1"].weight_group = 16
    assert sqnr(model, requant.quantize_graph(recipe), x) > usual + 0.5
    recipe.nodes["fc0"].weight_group = 24
    with pytest.raises(requant.Error, match=r"'fc0'.*16, 32, 64"):
        requant.quantize_graph(recipe)


def test_a_model_without_dense_layers_gets_a_warning():
    conv = sym.Convolution(sym.var("data"), num_filter=4, kernel=(1, 1), no_bias=True, name="c")
    with pytest.warns(UserWarning, match="no weights have 4 bits"):
        small = four(build(conv, c_weight=normal(0, 4, 4, 1, 1)), normal(1, 32, 4, 3, 3))
    assert small.summary().int8_layers == ["c"]


def test_what_is_refused():
    x = normal(1, 16, WIDTH)
    with pytest.raises(requant.Error, match=r"stock MXNet.*Leave out weight_bits=.*'onnx'"):
        four(one_layer(), x, target="mxnet")
    with pytest.raises(requant.Error, match="weight_bits is 3, but must be 4 or 8"):
        requant.quantize(one_layer(), x, weight_bits=3)
    broken = build(dense(sym.var("data"), "fc"), fc_weight=np.full((WIDTH, WIDTH), np.nan))
    with pytest.raises(requant.Error, match=r"'fc'.*NaN"):
        four(broken, None, method="none")
