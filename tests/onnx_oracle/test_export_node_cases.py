"""ONNX's node tests, read and written again: the new file must give the expected outputs too."""

import re

import numpy as np
import pytest

import requant
from export_support import export
from onnx_support import load, run, run_onnxruntime
from test_node_cases import CASES, assert_results, case_id, refusal, trials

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
    proto, feed, outputs = next(trials(case, constants=constants))
    # In the written file, doubles are float32 too.
    feed = {k: x.astype(np.float32) if x.dtype == np.float64 else x for k, x in feed.items()}

    model = load(proto)
    if PAST_THE_OPSET.search(case.name):
        with pytest.raises(requant.Error, match="opset 17"):
            export(model)
        return
    written = export(model)

    assert [value.name for value in written.graph.input] == list(feed)
    for results in (run_onnxruntime(written, feed), run(load(written), feed)):
        assert_results(case, results, outputs, 1e-5)
