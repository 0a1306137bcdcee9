"""The verdict on a model whose output is as long as it predicts, as a speech synthesizer's is."""

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto, helper

import requant
from onnx_support import floats, load, make_model, node, run, run_onnxruntime

WIDTH, HOP = 16, 128
TEXTS = [{"x": floats(6, WIDTH, seed=seed)} for seed in range(16)]


def synthesizer(pace=1.0, voice=1.0, rounding="Ceil", hop=HOP, voices=None):
    """Each token gets a duration, and each of its frames becomes `hop` values."""
    constants = {
        "timing": floats(WIDTH, 1) / 8,
        "voices": (floats(WIDTH, hop) / 4 if voices is None else voices) * np.float32(voice),
        "pace": np.float32(4 * pace),
        "least": np.float32(1),
        "zero": np.int64(0),
        "step": np.int64(1),
        "one": [1],
        "flat": [1, -1],
    }
    nodes = [
        node("MatMul", "x timing", "logs", name="timer"),
        node("Exp", "logs", "relative"),
        node("Mul", "relative pace", "durations"),
        node(rounding, "durations", "whole"),
        node("Clip", "whole least", "frames"),
        node("Cast", "frames", "counts", to=TensorProto.INT64),
        node("ReduceSum", "counts", "total", keepdims=0),
        node("Range", "zero total step", "times"),
        node("CumSum", "counts zero", "ends"),
        node("Sub", "ends counts", "starts"),
        node("Less", "times ends", "before"),
        node("GreaterOrEqual", "times starts", "after"),
        node("And", "before after", "during"),
        node("Cast", "during", "path", to=TensorProto.FLOAT),
        node("Transpose", "path", "by_frame"),
        node("MatMul", "by_frame x", "held"),
        node("MatMul", "held voices", "pieces", name="vocoder"),
        node("Reshape", "pieces flat", "sound"),
    ]
    return make_model(nodes, TEXTS[0], constants, shapes={"x": ("tokens", WIDTH)})


def compared(reference, model):
    return requant.compare(load(reference), load(model), TEXTS)


@pytest.mark.parametrize("rounding", ["Ceil", "Round"])
def test_durations_that_round_the_other_way_are_no_damage(rounding):
    protos = [synthesizer(pace, rounding=rounding, hop=4) for pace in (1, 1.02)]
    lengths = [[run_onnxruntime(proto, x)["sound"].size for x in TEXTS] for proto in protos]
    assert lengths[0] != lengths[1]
    result = compared(*protos)
    assert result.verdict == "no damage found"
    sound, durations = result.outputs
    assert (sound.name, sound.sqnr_db) == ("sound", np.inf)
    assert durations.name.startswith("ahead of ")
    assert durations.sqnr_db == pytest.approx(-20 * np.log10(0.02), abs=0.01)


def test_wrong_durations_are_damage():
    [damage] = compared(synthesizer(), synthesizer(pace=1.5)).damage
    assert "'ahead of " in damage
    assert "6.0 dB" in damage


def test_a_wrong_sound_is_damage_whatever_its_length():
    # Loudness is the root of the magnitude, and so 0.8 of the reference's.
    result = compared(synthesizer(), synthesizer(pace=1.02, voice=0.64))
    assert result.damage == ["'spectrum of sound' has an SQNR of 14.0 dB, below 15 dB"]


def test_the_phase_of_a_sound_does_not_count():
    assert compared(synthesizer(), synthesizer(voice=-1)).verdict == "no damage found"


def test_quantizing_mends_the_layers_past_the_durations():
    """Two loud features cancel in the vocoder, and 8 bits leave nothing of the others."""
    voices = floats(WIDTH, HOP) / 4
    voices[1] = -voices[0]
    proto = synthesizer(voices=voices)
    [timing] = (x for x in proto.graph.initializer if x.name == "timing")
    timing.raw_data = bytes(8) + timing.raw_data[8:]
    texts = [{"x": x["x"] + np.float32([1, 1] + [0] * 14) * 2000 * x["x"][:, :1]} for x in TEXTS]
    model = load(proto)
    plain = requant.quantize(model, texts, method="naive", exclude="timer", allow_damage=True)
    assert requant.compare(model, plain, texts).verdict == "damaged"

    int8 = requant.quantize(model, texts, exclude="timer")
    assert requant.compare(model, int8, texts).verdict == "no damage found"
    expected = run_onnxruntime(proto, texts[7])["sound"]
    assert np.linalg.norm(run(int8, texts[7])["sound"] - expected) < 0.2 * np.linalg.norm(expected)


def second_stage(gain, branch_has_layer):
    """A branch picks rows by their scores, and a layer follows, as in torchvision's detectors."""
    picking = [
        node("MatMul" if branch_has_layer else "Mul", "scores unit", "scaled"),
        node("Greater", "scaled zero", "is_kept"),
        node("NonZero", "is_kept", "places"),
        node("Gather", "places first", "picked"),
    ]
    branches = {
        "then_branch": helper.make_graph(picking, "some", [], [ValueInfoProto(name="picked")]),
        "else_branch": helper.make_graph(
            [node("Identity", "only", "same")], "one", [], [ValueInfoProto(name="same")]
        ),
    }
    nodes = [
        node("MatMul", "x scorer", "scores"),
        node("ReduceMax", "scores", "most", keepdims=0),
        node("Greater", "most zero", "has_any"),
        node("If", "has_any", "rows", **branches),
        node("Gather", "x rows", "kept"),
        node("MatMul", "kept head"),
    ]
    constants = {"scorer": floats(WIDTH, 1), "head": floats(WIDTH, 4) * np.float32(gain)}
    constants |= {
        "unit": np.float32([[2]]),
        "zero": np.float32(0),
        "first": np.int64(0),
        "only": [0],
    }
    return make_model(nodes, TEXTS[0], constants)


def test_a_selection_in_a_branch_is_given_to_both_models():
    result = compared(second_stage(1, False), second_stage(1.5, False))
    assert result.damage == ["'y' has an SQNR of 6.0 dB, below 15 dB"]
    assert result.outputs[1].name.startswith("ahead of ")
    result = compared(second_stage(1, True), second_stage(1.5, True))
    assert result.verdict == "not all outputs were measured"
