"""The report: its figures against arithmetic, and the page as a browser shows it."""

import html
import re

import numpy as np
import pytest

import requant
from browser import views_of
from demo_model import DEMO_LAYERS
from requant import Model, sym

ODD_NAME = "<img src=x onerror=alert(1)></title></svg>'\"&amp;{}" + "long" * 40


def chain(weights, names=("first", "second")):
    net = sym.var("data", dtype="float32")
    for name, weight in zip(names, weights, strict=True):
        net = sym.FullyConnected(net, num_hidden=len(weight), no_bias=True, name=name)
    return Model.from_symbols(net, {f"{x}_weight": y for x, y in zip(names, weights, strict=True)})


def table(page, section):
    body = re.search(f"<section id='{section}'>.*?</section>", page.read_text(), re.DOTALL)[0]
    rows = [re.findall("<td.*?>(.*?)</td>", row) for row in re.findall("<tr>.*?</tr>", body)]
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows if row]


def errors(page):
    return {name: (own, accumulated) for _, name, _, own, accumulated in table(page, "errors")}


def decibels(exact, other):
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - other) ** 2))


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def weights(rng):
    return [rng.normal(size=(40, 40)), rng.normal(size=(30, 40))]


def test_the_layer_that_does_the_damage_stands_out(weights, rng, page):
    data = rng.normal(size=(512, 40))
    outlier = np.vstack([data[1:], np.full((1, 40), 40)])
    # Its range, and no other, is stretched: the first layer sums the outlier to zero.
    weights[0] -= weights[0].mean(1, keepdims=True)
    model = chain(weights)
    int8 = requant.quantize(model, outlier, method="naive")
    requant.compare(model, int8, data, batch_size=512, report=page)

    step = (outlier.max() - outlier.min()) / 255
    rounded = np.round(data / step) * step
    found = {name: [float(x) for x in cells] for name, cells in errors(page).items()}
    expected = decibels(data @ weights[0].T, rounded @ weights[0].T)
    assert found["first"] == pytest.approx([expected, expected], abs=0.5)
    assert found["second"][0] > expected + 5
    exact = data @ weights[0].T @ weights[1].T
    [scores] = requant.Session(int8).run(data).values()
    assert found["second"][1] == pytest.approx(decibels(exact, scores), abs=0.3)
    assert "largest error of its own is <bdi>first</bdi>" in page.read_text()


def test_rescaled_channels_are_no_error(weights, rng, page):
    data, gains = rng.normal(size=(256, 40)), rng.uniform(2, 8, 40)
    rescaled = chain([weights[0] * gains[:, None], weights[1] / gains])
    int8 = requant.quantize(rescaled, data, method="naive")
    found = []
    for reference in (rescaled, chain(weights)):
        requant.compare(reference, int8, data, batch_size=256, report=page)
        found.append([float(cell) for cells in errors(page).values() for cell in cells])
    assert min(found[0]) > 28
    assert found[1] == pytest.approx(found[0], abs=2)
    assert found[1][2:] == pytest.approx(found[0][2:], abs=0.3)


def test_a_constant_that_became_a_bias_is_no_error(weights, rng, page):
    net = sym.FullyConnected(sym.var("data"), num_hidden=40, no_bias=True, name="first")
    params = {"first_weight": weights[0], "shift": rng.normal(size=40) * 10}
    model = Model.from_symbols(sym.broadcast_add(net, sym.var("shift")), params)
    data = np.float32(rng.normal(size=(256, 40)))
    requant.compare(model, requant.quantize(model, data), data, batch_size=256, report=page)
    assert float(errors(page)["first"][1]) > 35


def test_ranges_and_what_they_clip(weights, rng, page):
    model, data = chain(weights), rng.uniform(0, 4, (500, 40))
    int8 = requant.quantize(model, np.clip(data, 0, 3), method="naive")
    requant.compare(model, int8, data, batch_size=500, report=page)
    caption = re.search(r"first</bdi><br><small>0 to 3, (\d+)% clipped", page.read_text())
    assert int(caption[1]) == pytest.approx(25, abs=4)

    requant.compare(model, requant.quantize(model, method="none"), data, limit=8, report=page)
    assert page.read_text().count("range taken at run time") == 2


def test_nothing_is_clipped_below_zero_after_a_relu(weights, rng, page):
    hidden = sym.FullyConnected(sym.var("data"), num_hidden=40, no_bias=True, name="first")
    net = sym.FullyConnected(sym.relu(hidden), num_hidden=30, no_bias=True, name="second")
    model = Model.from_symbols(net, {"first_weight": weights[0], "second_weight": weights[1]})
    data = rng.normal(size=(64, 40))
    # One large sample makes the steps coarse, and so the int8 model's data noisy.
    int8 = requant.quantize(model, np.vstack([data, 10 * data[:1]]), method="naive")
    requant.compare(model, int8, data, batch_size=64, report=page)
    assert re.search(r"second</bdi><br><small>0 to [\d.]+</small>", page.read_text())


def test_layers_with_ranges_by_row(weights, rng, page):
    tokens = sym.LayerNorm(sym.var("data", dtype="float32"), name="norm")
    net = sym.FullyConnected(tokens, num_hidden=40, no_bias=True, flatten=False, name="first")
    shift = rng.normal(0, 3, 40)
    params = {"norm_gamma": rng.uniform(0.2, 5, 40), "norm_beta": shift, "first_weight": weights[0]}
    model, data = Model.from_symbols(net, params), rng.normal(size=(16, 50, 40))
    int8 = requant.quantize(model, data)
    assert "_requant_quantize_rows" in int8.summary().operators
    [output] = requant.compare(model, int8, data, batch_size=16, report=page).outputs
    found = [float(cell) for cell in errors(page)["first"]]
    assert found == pytest.approx([output.sqnr_db] * 2, abs=1)
    assert "range taken at run time" in page.read_text()


def test_a_layers_own_error_is_never_above_its_accumulated_one(weights, rng, page):
    """One row a sample shows the gains badly, the more so beside a channel that fills its range."""
    tokens = sym.LayerNorm(sym.var("data", dtype="float32"), name="norm")
    net = sym.FullyConnected(tokens, num_hidden=40, no_bias=True, flatten=False, name="first")
    params = {"norm_gamma": np.r_[300, np.ones(39)], "norm_beta": np.zeros(40)}
    model = Model.from_symbols(net, params | {"first_weight": weights[0]})
    data = rng.normal(size=(64, 1, 40))
    requant.compare(model, requant.quantize(model, data), data, report=page)
    own, accumulated = (float(cell) for cell in errors(page)["first"])
    assert own >= accumulated > 30


def test_padding_counts_in_no_layers_error(weights, rng, page):
    data, mask = sym.var("data", dtype="float32"), sym.var("mask", dtype="float32")
    rows = sym.FullyConnected(data, num_hidden=40, no_bias=True, flatten=False, name="first")
    logits = sym.batch_dot(rows, rows, transpose_b=True) / 400
    shares = sym.softmax(logits + sym.expand_dims((1 - mask) * -1e9, axis=1))
    model = Model.from_symbols(sym.batch_dot(shares, rows), {"first_weight": weights[0]})
    feed = {"data": rng.normal(size=(8, 12, 40)), "mask": np.tile(np.arange(12) < 7, (8, 1)) * 1.0}
    int8 = requant.quantize(model, feed, method="naive", target="onnx")

    requant.compare(model, int8, feed, report=page)
    expected = errors(page)["first"]
    feed["data"][:, 7:] *= 20  # Far beyond the range.
    requant.compare(model, int8, feed, report=page)

    assert errors(page)["first"] == expected
    assert min(float(cell) for cell in expected) > 30


def test_quantize_says_why_a_layer_is_in_float(model, calib, page, saved_bytes):
    int8 = requant.quantize(model, calib, exclude="conv1", report=page)
    operator, reason, names = table(page, "float")[0]
    assert (operator, names) == ("Convolution", "conv1")
    assert "exclu" in reason
    assert errors(page)["conv1"] == ("float", "exact")
    assert list(errors(page)) == DEMO_LAYERS
    assert [row[0] for row in table(page, "times")][: len(DEMO_LAYERS)] == DEMO_LAYERS
    assert saved_bytes(int8) == saved_bytes(requant.quantize(model, calib, exclude="conv1"))


def test_an_int8_recurrent_layer_is_not_listed_as_float(rng, page):
    states = sym.RNN(
        sym.var("data"), sym.var("w"), sym.var("h"), mode="rnn_tanh", state_size=4, num_layers=1
    )
    params = {"w": rng.normal(size=4 * (4 + 4 + 2)), "h": np.zeros((1, 2, 4))}
    model = Model.from_symbols(sym.exp(states), params)
    int8 = requant.quantize(model, [np.float32(rng.normal(size=(5, 2, 4)))], report=page)
    assert len(int8.summary().int8_layers) == 1
    operators = [row[0] for row in table(page, "float")]
    assert "exp" in operators
    assert not [name for name in operators if "recurrent" in name or name == "RNN"]


def test_a_report_needs_samples_and_a_page(model, calib, page):
    with pytest.raises(requant.Error, match="needs samples"):
        requant.quantize(model, method="none", report=page)
    with pytest.raises(requant.Error, match=r"ends in \.html"):
        requant.compare(model, model, calib, report=page.with_suffix(".onnx"))
    assert list(page.parent.iterdir()) == []


def contrast(*colours):
    """The ratio of luminances, as WCAG defines it."""
    values = np.array([re.findall(r"\d+", colour) for colour in colours], float) / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    luminances = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    return luminances.max() / luminances.min()


def test_the_page_in_a_browser(weights, rng, page):
    model, data = chain(weights, ["first", ODD_NAME]), rng.normal(size=(64, 40))
    int8 = requant.quantize(model, data / 100, method="naive")
    requant.compare(model, int8, data, batch_size=64, report=page)
    views = views_of(page)

    sections = {section["id"]: section for section in views["wide"]["sections"]}
    from_the_top = sorted(sections, key=lambda name: sections[name]["top"])
    assert from_the_top == ["verdict", "errors", "ranges", "times", "float"]
    assert sections["verdict"]["text"].startswith("The int8 model is damaged")
    assert [row[1] for row in sections["errors"]["rows"]] == ["first", ODD_NAME]
    assert sections["ranges"]["captions"][1].startswith(ODD_NAME)
    assert sections["ranges"]["drawn"] == 2
    assert sections["errors"]["drawn"] >= 6

    for view in views.values():
        assert not {"img", "script", "link", "iframe", "a"} & set(view["tags"])
        assert not {"src", "href", "onerror"} & set(view["attributes"])
        assert view["loaded"] == 0
        assert not view["overflows"]
        assert contrast(view["ink"], view["paper"]) > 7
    assert contrast(views["wide"]["paper"], views["dark"]["paper"]) > 7
