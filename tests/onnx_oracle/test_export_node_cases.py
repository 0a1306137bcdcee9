"""ONNX's node tests, read and written again: the new file must give the expected outputs too."""

import pytest
from onnx import TensorProto, helper

from export_support import export
from onnx_support import load, run, run_onnxruntime
from test_node_cases import CASES, assert_results, case_id, refusal, trials

pytestmark = pytest.mark.filterwarnings("ignore:the model was not quantized for the target")


def types_of(proto):
    return [x.type.tensor_type.elem_type for x in [*proto.graph.input, *proto.graph.output]]


@pytest.mark.parametrize("constants", [False, True], ids=["as_given", "with_constants"])
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if not case.has_other_types and refusal(case) is None],
    ids=case_id,
)
def test_round_trip(case, constants):
    proto, feed, outputs = next(trials(case, constants=constants))

    model = load(proto)
    written = export(model)

    assert [value.name for value in written.graph.input] == list(feed)
    assert types_of(written) == types_of(proto)
    assert_results(case, run(load(written), feed), outputs, 1e-5)
    if TensorProto.DOUBLE in types_of(written) and "Erf" in [x.op_type for x in written.graph.node]:
        return  # ONNX Runtime has no such kernel.
    if TensorProto.BFLOAT16 not in types_of(written):  # ONNX Runtime takes no such arrays.
        dtypes = map(helper.tensor_dtype_to_np_dtype, types_of(written))
        feed = {name: x.astype(t) for (name, x), t in zip(feed.items(), dtypes, strict=False)}
        results = run_onnxruntime(written, feed)
        results = {k: y.astype("f4") if y.dtype == "f2" else y for k, y in results.items()}
        # ONNX Runtime's spectra are off by 1e-6 of their largest bin, which is in the hundreds.
        assert_results(case, results, outputs, 5e-4 if case.operators & {"DFT", "STFT"} else 1e-5)
