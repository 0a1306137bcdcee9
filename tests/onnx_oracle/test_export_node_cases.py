"""ONNX's node tests, read and written again: the new file must give the expected outputs too."""

import pickle
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import requant
from export_support import export
from onnx_support import assert_same, load, run, run_onnxruntime
from test_node_cases import CASES, COARSE, DISPUTED, case_id, refusal

PAST_THE_OPSET = re.compile(
    "antialias|not_larger|not_smaller|half_pixel_symmetric|volumetric|grid_3d(?!.*expanded)|scatter.*_(max|min)"
)
pytestmark = pytest.mark.filterwarnings("ignore:the model was not quantized for the target")


@pytest.mark.parametrize("constants", [False, True], ids=["as_given", "with_constants"])
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if not case.has_other_types and refusal(case) is None],
    ids=case_id,
)
def test_round_trip(case, constants):
    inputs, outputs = pickle.loads(case.data)[0]
    proto = onnx.load_from_string(case.model)
    feed = dict(zip((value.name for value in proto.graph.input), inputs, strict=True))
    for name in list(feed)[1:] if constants else []:
        proto.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
    feed = {k: x.astype(np.float32) if "float" in x.dtype.name else x for k, x in feed.items()}

    if case.name in DISPUTED:
        outputs = run_onnxruntime(proto, feed).values()

    model = load(proto)
    if PAST_THE_OPSET.search(case.name):
        with pytest.raises(requant.Error, match="opset 17"):
            export(model)
        return
    written = export(model)

    assert [value.name for value in written.graph.input] == list(feed)
    for results in (run_onnxruntime(written, feed), run(load(written), feed)):
        assert list(results) == [value.name for value in proto.graph.output]
        for (name, actual), expected in zip(results.items(), outputs, strict=True):
            coarse = COARSE.get(expected.dtype.name, 0)
            rtol, atol = max(case.rtol, coarse), max(case.atol, coarse, 1e-5)
            assert_same(actual, expected, rtol=rtol, atol=atol, name=name)
