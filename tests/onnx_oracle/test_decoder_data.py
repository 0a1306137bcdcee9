"""Calibrating and comparing a decoder on token ids alone."""

import numpy as np
import onnx
import pytest
from onnx import helper

import requant
from harness.program import Program
from onnx_support import floats, load, make_model, node, run, run_onnxruntime

WIDTH, VOCABULARY = 32, 50
PASTS = ["past_key_values.0.key", "past_key_values.0.value"]
OUTPUTS = ["logits", "present.0.key", "present.0.value"]
IDS = np.random.default_rng(0).integers(VOCABULARY, size=(16, 12))


def layers(tag, has_past):
    """One head of masked attention, on tokens with learned positions."""

    def at(op, inputs, output, **attributes):
        names = " ".join(tag + n[1:] if n[0] == "." else n for n in inputs.split())
        return node(op, names, tag + output, name=tag + output, **attributes)

    nodes = [
        at("Gather", "table input_ids", "words"),
        at("Gather", "places position_ids", "where"),
        at("Add", ".words .where", "x"),
    ]
    for name, past in zip("qkv", [None, *PASTS], strict=True):
        nodes += [
            at("MatMul", f".x w{name}", f"{name}0"),
            at("Unsqueeze", f".{name}0 one", f"{name}1"),
            at("Concat", f"{past} .{name}1", name, axis=2)
            if past and has_past
            else at("Identity", f".{name}1", name),
        ]
    return [
        *nodes,
        at("Transpose", ".k", "kt", perm=[0, 1, 3, 2]),
        at("MatMul", ".q .kt", "scores"),
        at("Cast", "attention_mask", "keep", to=onnx.TensorProto.BOOL),
        at("Unsqueeze", ".keep axes", "keys"),
        at("Where", ".keys .scores huge", "masked"),
        at("Softmax", ".masked", "shares"),
        at("MatMul", ".shares .v", "heads"),
        at("Squeeze", ".heads one", "attended"),
        at("Add", ".attended .x", "sum"),
        at("MatMul", ".sum head", "out"),
    ]


def whole_feed(ids, past=None):
    rows, count = ids.shape
    past = past or [np.zeros((rows, 1, 0, WIDTH), np.float32)] * 2
    before = past[0].shape[2]
    return {
        "input_ids": ids,
        "attention_mask": np.ones((rows, before + count), np.int64),
        "position_ids": np.tile(np.arange(before, before + count), (rows, 1)),
        **dict(zip(PASTS, past, strict=True)),
    }


def decoder(merged=False, tokens="tokens"):
    constants = {f"w{name}": floats(WIDTH, WIDTH, seed=i) / 12 for i, name in enumerate("qkv")}
    constants |= {
        "table": floats(VOCABULARY, WIDTH),
        "places": floats(40, WIDTH),
        "head": floats(WIDTH, VOCABULARY) / 5,
        "one": [1],
        "axes": [1, 2],
        "huge": np.float32(-1e9),
    }
    feed = whole_feed(IDS[:1])
    shapes = dict.fromkeys(["input_ids", "position_ids"], ("batch", tokens))
    shapes |= {"attention_mask": ("batch", "all")} | dict.fromkeys(
        PASTS, ("batch", 1, "past", WIDTH)
    )
    results = ["out", "k", "v"]
    if merged:
        feed["use_cache_branch"] = np.array([False])
        branches = {
            f"{tag}_branch": helper.make_graph(
                layers(tag, tag == "then"),
                tag,
                [],
                [onnx.ValueInfoProto(name=tag + n) for n in results],
            )
            for tag in ("then", "else")
        }
        nodes = [node("If", "use_cache_branch", " ".join(OUTPUTS), **branches)]
    else:
        nodes = layers("", True) + [
            node("Identity", *n) for n in zip(results, OUTPUTS, strict=True)
        ]
    return make_model(nodes, feed, constants, outputs=OUTPUTS, shapes=shapes)


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


def test_ids_give_the_model_that_whole_feeds_give():
    model = load(decoder())
    feed = whole_feed(IDS[:2])
    from_feeds = requant.quantize(model, [whole_feed(row[None]) for row in IDS])
    for data in (IDS, {"input_ids": IDS.astype(np.int32)}, [row[None] for row in IDS]):
        actual = run(requant.quantize(model, data), feed)["logits"]
        np.testing.assert_array_equal(actual, run(from_feeds, feed)["logits"])


@pytest.mark.parametrize("form", [{}, {"merged": True}, {"tokens": 1}], ids=str)
def test_the_result_serves_a_filled_cache(form):
    proto = decoder(**form)
    int8 = requant.quantize(load(proto), IDS, batch_size=2)
    assert int8.summary().float_layers == []

    _, *past = run_onnxruntime(decoder(), whole_feed(IDS[:4, ::-1].copy())).values()
    feed = whole_feed(IDS[4:8, :1], past)
    if "merged" in form:
        feed["use_cache_branch"] = np.array([True])
    assert sqnr(run_onnxruntime(proto, feed)["logits"], run(int8, feed)["logits"]) > 28


def measured(proto, int8, feeds):
    expected = [run_onnxruntime(proto, feed)["logits"].ravel() for feed in feeds]
    return sqnr(np.hstack(expected), np.hstack([run(int8, x)["logits"].ravel() for x in feeds]))


def test_a_merged_decoder_is_compared_on_both_branches():
    proto = decoder(merged=True)
    int8 = requant.quantize(load(proto), IDS, method="naive")
    feeds = [whole_feed(IDS[:1, :6]) | {"use_cache_branch": np.array([False])}]
    for token in range(6, 12):
        _, *past = run_onnxruntime(proto, feeds[-1]).values()
        step = whole_feed(IDS[:1, token : token + 1], past)
        feeds.append(step | {"use_cache_branch": np.array([True])})
    result = requant.compare(load(proto), int8, IDS[:1])
    assert result.samples == 7
    assert result.outputs[0].kind == "tokens"
    assert result.outputs[0].sqnr_db == pytest.approx(measured(proto, int8, feeds), abs=0.2)


def test_what_the_data_has_is_kept_and_padding_takes_no_position():
    model = load(decoder())
    int8 = requant.quantize(model, IDS, method="naive")
    past = [floats(1, 1, 5, WIDTH, seed=seed) for seed in (1, 2)]
    padded = whole_feed(IDS[:1]) | {
        "attention_mask": np.array([[0] * 3 + [1] * 9]),
        "position_ids": np.array([[0, 0, 0, *range(9)]]),
    }
    for feed, given in [(whole_feed(IDS[:1], past), PASTS), (padded, ["attention_mask"])]:
        part = {name: feed[name] for name in ["input_ids", *given]}
        whole, made = (requant.compare(model, int8, [each]).outputs for each in (feed, part))
        assert made == whole


def test_the_cache_is_measured_only_on_request():
    model = load(decoder())
    int8 = requant.quantize(model, IDS, method="naive")
    assert [x.name for x in requant.compare(model, int8, IDS).outputs] == ["logits"]
    outputs = requant.compare(model, int8, IDS, kinds={OUTPUTS[2]: "values"}).outputs
    assert [x.name for x in outputs] == ["logits", OUTPUTS[2]]


def test_the_program_takes_one_array_of_ids(tmp_path):
    model, ids, int8 = (tmp_path / name for name in ("m.onnx", "ids.npy", "int8-symbol.json"))
    onnx.save(decoder(), model)
    np.save(ids, IDS)
    summary = Program()("quantize", model, "--calib", ids, "-o", int8)
    assert "logits: SQNR" in summary.stdout
    assert "present" not in summary.stdout
    assert Program().json("compare", model, int8, "--data", ids)["verdict"] == "no damage found"


@pytest.mark.parametrize("options", [{}, {"merged": True}, {"tokens": 1}], ids=str)
@pytest.mark.parametrize("filled", [0, 7])
def test_bench_times_a_growing_cache(tmp_path, options, filled):
    """The model fails unless its mask is as long as the cache and the token together."""
    onnx.save(decoder(**options), tmp_path / "m.onnx")
    flags = ["--cache", filled, "--warmup", 2, "--runs", 3, "--profile"]
    report = Program().json("bench", tmp_path / "m.onnx", *flags)
    assert report["cache"] == {"first": filled + 2, "last": filled + 4}
    shapes = {x["name"]: x["shape"] for x in report["inputs"]}
    assert (shapes["input_ids"], shapes["attention_mask"]) == ([1, 1], [1, filled + 3])
    assert report["profile"]


def test_bench_needs_only_the_ids(tmp_path):
    model, ids = tmp_path / "m.onnx", tmp_path / "ids.npy"
    onnx.save(decoder(), model)
    np.save(ids, IDS[:2])

    def mask(*flags):
        report = Program().json("bench", model, "--runs", 1, "--warmup", 0, *flags)
        return next(x["shape"] for x in report["inputs"] if x["name"] == "attention_mask")

    assert mask("--input", ids) == [2, 12]
    assert mask("--input", ids, "--cache", 20) == [2, 21]
    assert mask("--shape", "input_ids=1,9") == [1, 9]
    for past in (0, 5):
        assert mask("--shape", "input_ids=1,2", *(f"{x}=1,1,{past},32" for x in PASTS)) == [
            1,
            past + 2,
        ]
    assert "--shape input_ids=-1,128" in Program()("bench", model, check=False).stderr


def test_ids_without_sequences_are_refused():
    with pytest.raises(requant.Error, match=r"sample 0: the token ids .* \(sequences, tokens\)"):
        requant.quantize(load(decoder()), IDS.ravel())
