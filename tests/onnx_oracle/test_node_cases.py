"""ONNX's node tests. For one operator: `pytest test_node_cases.py -k Conv-`.

Each case runs as ONNX gives it, and again with its inputs after the first as initializers, which
is how real models hold weights, axes and shapes.
"""

import pickle
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import requant
from node_cases import all_cases, claimed_operators, unclaimed
from onnx_support import assert_same, load, run, run_onnxruntime

CLAIMED = claimed_operators()
CASES = [case for case in all_cases() if case.operators <= CLAIMED]
UNCLAIMED = list(unclaimed())
# Expected values of these types were rounded at each step, and requant's are not.
COARSE = {"float16": 4e-3, "bfloat16": 3e-2}
# ONNX's expected values count taps past the end of the padding. ONNX Runtime's are taken instead.
DISPUTED = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def case_id(case):
    return f"{next(iter(case.operators)) if len(case.operators) == 1 else 'several'}-{case.name}"


def refusal(case):
    return next((words for pattern, words in UNCLAIMED if pattern.fullmatch(case.name)), None)


def trials(case, *, constants):
    """The model, a feed and the expected outputs, for each set of data."""
    for inputs, outputs in pickle.loads(case.data):
        proto = onnx.load_from_string(case.model)
        feed = dict(zip((value.name for value in proto.graph.input), inputs, strict=True))
        for name in list(feed)[1:] if constants else []:
            proto.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
        del proto.graph.input[len(feed) :]
        feed = {k: x.astype(np.float32) if x.dtype.name in COARSE else x for k, x in feed.items()}
        if case.name in DISPUTED:
            outputs = run_onnxruntime(proto, feed).values()
        yield proto, feed, dict(zip((x.name for x in proto.graph.output), outputs, strict=True))


def assert_results(case, results, outputs, least_atol):
    assert list(results) == list(outputs)
    for name, expected in outputs.items():
        if case.name.startswith("bernoulli"):  # Any draw is right. test_random.py counts them.
            assert (results[name].shape, results[name].dtype) == (expected.shape, expected.dtype)
            assert set(results[name]) <= {0, 1}
            continue
        coarse = COARSE.get(expected.dtype.name, 0)
        rtol, atol = max(case.rtol, coarse), max(case.atol, coarse, least_atol)
        assert_same(results[name], expected, rtol=rtol, atol=atol, name=name)


def check_case(case, *, constants):
    for proto, feed, outputs in trials(case, constants=constants):
        assert_results(case, run(load(proto), feed), outputs, 1e-6)


def check_as_listed(case, *, constants):
    """A case must pass unless unclaimed/ lists it, and must be refused if so."""
    words = refusal(case)
    with nullcontext() if words is None else pytest.raises(requant.Error, match=words):
        check_case(case, constants=constants)


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_as_given(case):
    if case.has_other_types:
        with pytest.raises(requant.Error, match="supported"):
            load(case.model)
    else:
        check_as_listed(case, constants=False)


def has_operands(case):
    return not case.has_other_types and len(onnx.load_from_string(case.model).graph.input) > 1


@pytest.mark.parametrize("case", [case for case in CASES if has_operands(case)], ids=case_id)
def test_with_constants(case):
    check_as_listed(case, constants=True)


def test_each_unclaimed_line_names_a_case():
    assert [p.pattern for p, _ in UNCLAIMED if not any(p.fullmatch(c.name) for c in CASES)] == []


def test_the_manual_lists_the_claimed_operators():
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    section = manual.split("### Operators that are read")[1].split("\n## ")[0]
    blocks = zip(["", "com.microsoft.", "ai.onnx.ml."], section.split("```")[1::2], strict=True)
    assert {domain + name for domain, block in blocks for name in block.split()} == CLAIMED
