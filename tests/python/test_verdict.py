"""How `compare` measures each kind of output, and when it calls a model damaged."""

import numpy as np
import pytest

import requant
from requant import Model, sym


def layer(weight, ending=lambda net: net):
    data = sym.var("data", dtype="float32")
    net = sym.FullyConnected(data, num_hidden=len(weight), no_bias=True, flatten=False, name="fc")
    return Model.from_symbols(ending(net), {"fc_weight": weight})


def swapped(width):
    """The identity, but for its first two rows."""
    return np.eye(width)[[1, 0, *range(2, width)]]


def unit_vectors(net):
    length = sym.clip(sym.norm(net, axis=-1, keepdims=True), a_min=1e-12, a_max=1e30)
    return sym.broadcast_div(net, length)


def normalized(net):
    return sym.L2Normalization(net, mode="spatial")


@pytest.mark.parametrize(
    ("shape", "ending", "kinds"),
    [
        ((3, 10), lambda net: net, ["classes"]),
        ((3, 128), lambda net: net, ["classes"]),
        ((3, 4), lambda net: net, ["values"]),
        ((3, 2), lambda net: {"logits": net}, ["classes"]),
        ((3, 20), sym.LinearRegressionOutput, ["values"]),
        ((3, 20), sym.sigmoid, ["values"]),
        ((3, 5, 128), lambda net: net, ["values"]),
        ((3, 128), sym.softmax, ["classes"]),
        ((3, 10), sym.L2Normalization, ["embedding"]),
        ((3, 100), unit_vectors, ["embedding"]),
        ((3, 5, 10), lambda net: sym.mean(normalized(net), axis=1), ["embedding"]),
        ((3, 5, 10), sym.softmax, ["tokens"]),
        ((3, 5, 10), lambda net: {"logits": net}, ["tokens"]),
        ((3, 5, 10), lambda net: sym.softmax(sym.Concat(net, net, dim=1)), ["values"]),
        ((3, 5, 95), lambda net: sym.Reshape(net, shape=(-1, 95)), ["values"]),
        ((3, 1), lambda net: net, ["values"]),
        ((3, 12), lambda net: [net, sym.softmax(net)], ["values", "classes"]),
    ],
)
def test_the_kind_follows_from_the_graph(shape, ending, kinds, rng):
    model = layer(np.eye(shape[-1]), ending)
    result = requant.compare(model, model, rng.normal(size=shape))
    assert [output.kind for output in result.outputs] == kinds
    for output in result.outputs:
        assert (output.agreement is not None) == (output.kind in ("classes", "tokens"))
        assert (output.kl_divergence is not None) == (output.kind == "tokens")
        assert (output.mean_cosine is not None) == (output.kind == "embedding")
    assert result.damage == []


def test_the_user_states_a_kind(rng):
    model, data = layer(np.eye(4), lambda net: {"a": net, "b": -net}), rng.normal(size=(3, 4))

    def kinds_of(kinds):
        return [output.kind for output in requant.compare(model, model, data, kinds=kinds).outputs]

    assert kinds_of("classes") == ["classes", "classes"]
    assert kinds_of({"b": "embedding"}) == ["values", "embedding"]
    with pytest.raises(requant.Error, match="'c', but the model's outputs are 'a'"):
        kinds_of({"c": "values"})
    with pytest.raises(requant.Error, match="no kind of output 'boxes'"):
        requant.quantize(model, data, kinds="boxes")


def language_model(table, head):
    rows = sym.Embedding(sym.var("ids"), input_dim=50, output_dim=8, name="table")
    net = sym.FullyConnected(rows, num_hidden=50, no_bias=True, flatten=False, name="head")
    return Model.from_symbols(net, {"table_weight": table, "head_weight": head})


@pytest.mark.parametrize(("noise", "damaged"), [(0.02, False), (0.4, True)])
def test_a_language_model_is_judged_by_divergence(noise, damaged, rng):
    table, head = rng.normal(size=(2, 50, 8))
    ids, other = rng.integers(0, 50, (8, 20)), head + rng.normal(0, noise, head.shape)
    result = requant.compare(language_model(table, head), language_model(table, other), ids)
    p, q = (np.exp(table[ids] @ weight.T) for weight in (head, other))
    p, q = (x / x.sum(-1, keepdims=True) for x in (p, q))
    [output] = result.outputs
    assert output.kl_divergence == pytest.approx((p * np.log(p / q)).sum(-1).mean(), rel=1e-3)
    assert output.agreement == pytest.approx(np.mean(p.argmax(-1) == q.argmax(-1)))
    assert ["KL divergence" in text for text in result.damage] == [True] * damaged


def test_labels_make_classes_of_any_width(rng):
    model, data = layer(np.eye(128)), rng.normal(size=(4, 128))
    result = requant.compare(model, model, data, labels=data.argmax(1))
    assert (result.outputs[0].kind, result.accuracy) == ("classes", 1)


@pytest.mark.parametrize(("noise", "sign"), [(0.005, None), (0.05, "mean cosine")])
def test_an_embedding_is_judged_by_cosines(noise, sign, rng):
    data, weight = rng.normal(size=(6, 3, 64)), np.eye(64) + rng.normal(0, noise, (64, 64))
    result = requant.compare(
        layer(np.eye(64)), layer(weight), data, batch_size=4, kinds="embedding"
    )
    other = data @ weight.T
    cosines = (data * other).sum(2) / np.linalg.norm(data, axis=2) / np.linalg.norm(other, axis=2)
    assert result.outputs[0].mean_cosine == pytest.approx(cosines.mean(), abs=1e-5)
    assert result.outputs[0].worst_cosine == pytest.approx(cosines.min(), abs=1e-5)
    assert [sign in text for text in result.damage] == ([True] if sign else [])


@pytest.mark.parametrize(("strays", "damaged"), [(10, False), (80, True)])
def test_a_share_of_stray_tokens_is_damage_and_a_few_are_not(strays, damaged):
    data = np.ones((1000, 64))
    data[:strays, 0] = 4.5  # Which `swapped` turns by a cosine of 0.85.
    models = layer(np.eye(64)), layer(swapped(64))
    result = requant.compare(*models, data.reshape(10, 100, 64), kinds="embedding")
    assert result.outputs[0].worst_cosine < 0.9
    assert ["in 8.0% of its vectors" in text for text in result.damage] == [True] * damaged


def near_ties(flips, samples):
    """Scores of class 2, but for some of class 0, which `swapped` gives to class 1."""
    data = np.tile([1.01, 1, 2], (samples, 1))
    data[:flips, 2] = 0
    return data


@pytest.mark.parametrize(
    ("flips", "samples", "damaged"),
    [(2, 4, False), (3, 16, False), (5, 16, True), (130, 1000, True)],
)
def test_disagreement_must_be_more_than_chance(flips, samples, damaged):
    data = near_ties(flips, samples)
    result = requant.compare(
        layer(np.eye(3)), layer(swapped(3)), data, batch_size=100, kinds="classes"
    )
    assert result.outputs[0].agreement == pytest.approx(1 - flips / samples)
    assert ["best class" in text for text in result.damage] == [True] * damaged


@pytest.mark.parametrize(("flips", "damaged"), [(12, False), (30, True)])
def test_lost_accuracy_is_damage(flips, damaged):
    data = near_ties(flips, 1000)
    models = layer(np.eye(3)), layer(swapped(3))
    result = requant.compare(*models, data, labels=data.argmax(1), batch_size=100)
    assert ["accuracy falls" in text for text in result.damage] == [True] * damaged


def test_a_model_that_keeps_its_score_is_not_damaged():
    data = near_ties(150, 1000)
    labels = np.r_[np.arange(150) % 2, np.full(850, 2)]
    models = layer(np.eye(3), sym.softmax), layer(swapped(3), sym.softmax)
    assert requant.compare(*models, data, batch_size=100).verdict == "damaged"
    result = requant.compare(*models, data, labels=labels, batch_size=100)
    assert (result.verdict, result.accuracy) == ("no damage found", result.reference_accuracy)


def test_near_ties_in_what_may_be_no_scores_are_no_damage(rng):
    data = 5 + rng.normal(0, 0.01, (100, 12))
    result = requant.compare(layer(np.eye(12)), layer(np.eye(12)[::-1]), data)
    assert result.outputs[0].agreement == 0
    assert result.damage == []


def test_few_or_alike_samples_give_no_all_clear(rng):
    model = layer(rng.normal(size=(4, 600)))
    varied = rng.normal(size=(16, 600))
    assert requant.compare(model, model, varied).verdict == "no damage found"
    for data, cause in [(varied[:4], "4 samples"), (varied[0] + varied / 20, "too alike")]:
        result = requant.compare(model, model, data)
        assert result.verdict == "too few samples to tell"
        assert [cause in text for text in result.doubts] == [True]


def test_each_channel_is_judged_on_its_own_scale(rng):
    data = rng.normal(size=(16, 3)) * [640, 640, 1]
    result = requant.compare(layer(np.eye(3)), layer(np.diag([1.0, 1, 0])), data)
    assert result.outputs[0].sqnr_db > 50
    assert result.damage == ["'fc_output' has an SQNR of 0.0 dB in channel 3 of 3, below 3 dB"]


def boxes_and_scores(net):
    """As a detector joins them: (samples, 2 * cells, 1), so that no axis tells them apart."""
    joined = sym.Concat(sym.sigmoid(net) * 640, sym.sigmoid(-net), dim=1, name="joined")
    return sym.Reshape(joined, shape=(0, -1, 1))


def test_an_erased_part_of_a_joined_output_is_found_and_blamed(rng):
    model, data = layer(np.eye(300), boxes_and_scores), rng.uniform(-8, 8, (16, 300))
    with pytest.warns(UserWarning, match="part 2 of 2.*joined"):
        int8 = requant.quantize(model, data, mode="full", method="naive")
    result = requant.compare(model, int8, data)
    assert result.outputs[0].sqnr_db > 25
    mended = requant.quantize(
        model, data, mode="full", method="naive", exclude=result.nodes_at_fault
    )
    assert requant.compare(model, mended, data).verdict == "no damage found"


def test_scores_near_zero_are_no_damage(rng):
    models = (layer(np.eye(2) * gain, sym.sigmoid) for gain in (1, 1.1))
    result = requant.compare(*models, rng.normal(-9, 0.5, (16, 2)))
    assert result.outputs[0].sqnr_db < 10
    assert (result.verdict, result.damage) == ("too few samples to tell", [])


@pytest.mark.parametrize(("gain", "damaged"), [(0.6, False), (0, True)])
def test_scores_of_a_sigmoid_have_a_lower_limit(gain, damaged):
    models = (layer(np.eye(1) * each, sym.sigmoid) for each in (1, gain))
    result = requant.compare(*models, np.tile([[-2.0], [0], [0], [-1.5]], (4, 1)))
    assert result.outputs[0].sqnr_db < 15
    assert bool(result.damage) == damaged


def two_stages(first, second, selection="pick"):
    def second_stage(net):
        best = sym.topk(net, k=4, ret_typ="value", name=selection)
        weight = sym.ones_like(best) * second
        return sym.FullyConnected(best, weight, num_hidden=1, no_bias=True, name="two")

    return layer(np.eye(6) * first, second_stage)


@pytest.mark.parametrize(("second", "verdict"), [(1.01, "no damage found"), (1.5, "damaged")])
def test_layers_past_a_selection_are_measured_on_what_the_reference_selects(second, verdict, rng):
    result = requant.compare(two_stages(1, 1), two_stages(1.1, second), rng.normal(size=(16, 6)))
    assert result.verdict == verdict
    assert {output.name: output.sqnr_db for output in result.outputs} == pytest.approx(
        {"two_output": -20 * np.log10(second - 1), "ahead of pick: data": 20}, abs=0.01
    )


def test_an_output_of_layers_past_unlike_selections_is_not_measured(rng):
    models = two_stages(1, 1), two_stages(1, 1, selection="other")
    result = requant.compare(*models, rng.normal(size=(16, 6)))
    assert result.verdict == "not all outputs were measured"
    assert ["'two_output': this output was not measured" in x for x in result.doubts] == [True]


@pytest.mark.parametrize(
    ("gain", "sign"), [(1.1, None), (1.2, "SQNR of 14.0 dB"), (np.inf, "not finite")]
)
def test_other_values_are_judged_by_sqnr(gain, sign):
    result = requant.compare(layer(np.eye(1)), layer(np.full((1, 1), gain)), np.ones((2, 1)))
    assert [sign in text for text in result.damage] == ([True] if sign else [])


def test_both_models_are_timed(model, int8, calib):
    speed = requant.compare(model, int8, calib[:2]).speed
    assert speed.is_faster == (speed.reference_milliseconds / speed.milliseconds >= 1.05)


def test_quantize_warns_of_damage(recwarn):
    # The second input is far below one step, and all that the layer reads.
    model, data = layer(np.array([[0.0, 1.0]])), np.tile([1000, 0.01], (4, 1))
    with pytest.warns(UserWarning, match="damaged: 'fc_output' has an SQNR.*exclude=.*'fc'"):
        requant.quantize(model, data, method="naive")
    recwarn.clear()
    requant.quantize(model, data, method="naive", allow_damage=True)
    assert not [each for each in recwarn if "damaged" in str(each.message)]


@pytest.mark.parametrize(
    ("selection", "shape", "port"),
    [
        (lambda net: sym.argmax(net, axis=1, name="pick"), (16, 6), "data"),
        (lambda net: sym.topk(net, k=2, ret_typ="value", name="pick") * 2, (16, 6), "data"),
        (lambda net: sym._contrib_box_nms(net, name="pick"), (16, 20, 6), "data"),
    ],
)
def test_errors_are_measured_ahead_of_a_selection(selection, shape, port, rng):
    data, weight = rng.normal(size=shape), rng.normal(size=(6, 6))
    plain, model = layer(weight), layer(weight, selection)
    [expected] = requant.compare(plain, requant.quantize(plain, data, method="naive"), data).outputs
    [output] = requant.compare(model, requant.quantize(model, data, method="naive"), data).outputs
    assert output.name == f"ahead of pick: {port}"
    assert output.sqnr_db == pytest.approx(expected.sqnr_db, abs=0.01)


@pytest.mark.parametrize("mode", ["smart", "full"])
def test_what_a_selection_gathers_is_measured_too(mode, rng):
    data = sym.var("data", dtype="float32")
    scores = sym.FullyConnected(data, num_hidden=1, no_bias=True, name="scores")
    boxes = sym.relu(sym.FullyConnected(data, num_hidden=4, no_bias=True, name="boxes"))
    mask = sym._greater_scalar(sym.Reshape(scores, shape=(-1,), name="flat"), scalar=0)
    kept = sym._contrib_boolean_mask(boxes, mask, name="kept")
    best = sym.take(boxes, sym.argmax(scores, axis=0, name="best"), name="rows")
    weights = {"scores_weight": rng.normal(size=(1, 8)), "boxes_weight": rng.normal(size=(4, 8))}
    model = Model.from_symbols([kept, best], weights)
    samples = rng.normal(size=(2000, 8))
    int8 = requant.quantize(model, samples, method="naive", mode=mode, batch_size=1000)

    lengths = {len(requant.Session(m).run(samples)["kept_output"]) for m in (model, int8)}
    assert len(lengths) == 2
    outputs = requant.compare(model, int8, samples, batch_size=1000).outputs
    names = {"ahead of kept: data", "ahead of kept: index", "ahead of best: data"}
    assert {output.name for output in outputs} == names
    assert min(output.sqnr_db for output in outputs if "index" not in output.name) > 25


def by_anchor(net):
    return sym.sigmoid(sym.Reshape(net, shape=(0, -1, 1)))


@pytest.mark.parametrize(("wavering", "damaged"), [(2, False), (40, True)])
def test_one_anchor_is_no_channel_and_a_few_scores_are_no_damage(wavering, damaged, rng):
    data = np.stack([rng.normal(-9, 0.3, (40, 30)), np.zeros((40, 30))], axis=-1)
    data[:, 0, 0] = 0  # It fires, and alike in both.
    data[:wavering, 7, 1] = 9
    models = layer(np.array([[1.0, 0]]), by_anchor), layer(np.array([[1.0, 1]]), by_anchor)
    assert bool(requant.compare(*models, data).damage) == damaged


@pytest.mark.parametrize(("ending", "part"), [(sym.sigmoid, False), (sym.exp, True)])
def test_a_slice_of_a_sigmoid_is_still_a_score(ending, part, rng):
    def joined(net):
        box, score = sym.split(ending(net), num_outputs=2)
        return sym.Concat(box * 640, score, dim=1)

    models = (layer(np.diag([1.0, gain]), joined) for gain in (1, 1.2))
    result = requant.compare(*models, rng.normal([0, -9], 0.5, (16, 2)))
    assert ["part 2 of 2" in text for text in result.damage] == [True] * part


def test_a_nan_that_float_has_too_is_no_damage(rng):
    model = layer(np.eye(3), sym.sqrt)
    assert requant.compare(model, model, rng.normal(size=(16, 3))).verdict == "no damage found"


def test_labels_leave_a_stated_kind_alone(rng):
    model, data = layer(np.eye(12)), rng.normal(size=(4, 12))
    result = requant.compare(model, model, data, labels=[0, 1, 2, 3], kinds="embedding")
    assert (result.outputs[0].kind, result.accuracy) == ("embedding", None)
