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


@pytest.mark.parametrize(
    ("shape", "ending", "kinds"),
    [
        ((3, 10), lambda net: net, ["classes"]),
        ((3, 128), lambda net: net, ["embedding"]),
        ((3, 5, 128), lambda net: net, ["embedding"]),
        ((3, 128), sym.softmax, ["classes"]),
        ((3, 10), sym.L2Normalization, ["embedding"]),
        ((3, 5, 10), lambda net: net, ["values"]),
        ((3, 1), lambda net: net, ["values"]),
        ((3, 4), lambda net: [net, sym.softmax(net)], ["values", "classes"]),
    ],
)
def test_the_kind_follows_from_graph_and_shape(shape, ending, kinds, rng):
    model = layer(np.eye(shape[-1]), ending)
    result = requant.compare(model, model, rng.normal(size=shape))
    assert [output.kind for output in result.outputs] == kinds
    for output in result.outputs:
        assert (output.agreement is not None) == (output.kind == "classes")
        assert (output.mean_cosine is not None) == (output.kind == "embedding")
    assert result.damage == []


def test_labels_make_classes_of_any_width(rng):
    model, data = layer(np.eye(128)), rng.normal(size=(4, 128))
    result = requant.compare(model, model, data, labels=data.argmax(1))
    assert (result.outputs[0].kind, result.accuracy) == ("classes", 1)


@pytest.mark.parametrize(("noise", "sign"), [(0.005, None), (0.05, "mean cosine")])
def test_an_embedding_is_judged_by_cosines(noise, sign, rng):
    data, weight = rng.normal(size=(6, 3, 64)), np.eye(64) + rng.normal(0, noise, (64, 64))
    result = requant.compare(layer(np.eye(64)), layer(weight), data, batch_size=4)
    other = data @ weight.T
    cosines = (data * other).sum(2) / np.linalg.norm(data, axis=2) / np.linalg.norm(other, axis=2)
    assert result.outputs[0].mean_cosine == pytest.approx(cosines.mean(), abs=1e-5)
    assert result.outputs[0].worst_cosine == pytest.approx(cosines.min(), abs=1e-5)
    assert [sign in text for text in result.damage] == ([True] if sign else [])


def test_one_ruined_embedding_is_damage():
    data = np.ones((100, 64))
    data[7] = np.eye(64)[0]
    [sign] = requant.compare(layer(np.eye(64)), layer(swapped(64)), data).damage
    assert "worst cosine of 0.000" in sign


def near_ties(flips, samples):
    """Scores of class 2, but for some of class 0, which `swapped` gives to class 1."""
    data = np.tile([1.01, 1, 2], (samples, 1))
    data[:flips, 2] = 0
    return data


@pytest.mark.parametrize(
    ("flips", "samples", "damaged"), [(3, 16, False), (5, 16, True), (130, 1000, True)]
)
def test_disagreement_must_be_more_than_chance(flips, samples, damaged):
    data = near_ties(flips, samples)
    result = requant.compare(layer(np.eye(3)), layer(swapped(3)), data, batch_size=100)
    assert result.outputs[0].agreement == pytest.approx(1 - flips / samples)
    assert ["best class" in text for text in result.damage] == [True] * damaged


@pytest.mark.parametrize(("flips", "damaged"), [(12, False), (30, True)])
def test_lost_accuracy_is_damage(flips, damaged):
    data = near_ties(flips, 1000)
    models = layer(np.eye(3)), layer(swapped(3))
    result = requant.compare(*models, data, labels=data.argmax(1), batch_size=100)
    assert ["accuracy falls" in text for text in result.damage] == [True] * damaged


@pytest.mark.parametrize(
    ("gain", "sign"), [(1.1, None), (1.2, "SQNR of 14.0 dB"), (np.inf, "not finite")]
)
def test_other_values_are_judged_by_sqnr(gain, sign):
    result = requant.compare(layer(np.eye(1)), layer(np.full((1, 1), gain)), np.ones((2, 1)))
    assert [sign in text for text in result.damage] == ([True] if sign else [])


def test_both_models_are_timed(model, int8, calib):
    speed = requant.compare(model, int8, calib[:2]).speed
    assert speed.is_faster == (speed.reference_milliseconds / speed.milliseconds >= 1.05)


def test_quantize_warns_of_damage():
    # The second input is far below one step, and all that the layer reads.
    data = np.tile([1000, 0.01], (4, 1))
    with pytest.warns(UserWarning, match="damaged: 'fc_output' has an SQNR"):
        requant.quantize(layer(np.array([[0.0, 1.0]])), data, method="naive")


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
