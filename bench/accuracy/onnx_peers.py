"""The two quantizers that work on ONNX files, each set up as its own manual advises."""

import contextlib
import logging
import os
import sys
from pathlib import Path
from unittest.mock import patch

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

from accuracy.samples import Feed
from accuracy.store import joined
from harness.array import Array

PER_CHANNEL_OPSET = 13
SMALL_MODEL_BYTES = 20_000_000
onnxruntime.set_default_logger_severity(3)  # errors


def run(path: Path, feeds: list[Feed]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    # Its integer kernels saturate on AVX2. This computes what the file says instead.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(path, options)
    return joined(session.run(None, feed) for feed in feeds)


def prepare(source: Path, target: Path) -> None:
    """Folds constants and batch norms, in an opset that has scales by channel."""
    model = onnx.load(source)
    constants = {tensor.name for tensor in model.graph.initializer}
    if next(x.version for x in model.opset_import if not x.domain) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    for value in [value for value in model.graph.input if value.name in constants]:
        model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 7)
    onnx.save(model, target)
    quant_pre_process(target, target, skip_symbolic_shape=True)

    # ONNX Runtime's quantizer fails on a bias of the shape (1, N).
    model = onnx.load(target)
    biases = {
        name for node in model.graph.node if node.op_type == "Gemm" for name in node.input[2:]
    }
    for tensor in model.graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
            del tensor.dims[0]
    for value in [value for value in model.graph.value_info if value.name in biases]:
        model.graph.value_info.remove(value)
    onnx.save(model, target)


class Reader:
    """Hands ONNX Runtime its samples in strides, since it keeps every activation of one."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = feeds
        self.rest = iter(feeds)

    def __len__(self) -> int:
        return len(self.feeds)

    def set_range(self, start_index: int, end_index: int) -> None:
        self.rest = iter(self.feeds[start_index:end_index])

    def get_next(self) -> Feed | None:
        return next(self.rest, None)


def quantize_with_onnxruntime(
    source: Path, target: Path, feeds: list[Feed], method: str, is_transformer: bool
) -> None:
    logging.getLogger().setLevel(logging.ERROR)
    if method == "dynamic":
        # With unsigned weights, its products do not saturate.
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(source, target, per_channel=True, weight_type=unsigned)
        return
    # Histograms grow with each stride, and the search for entropy takes the square of their size.
    at_once = method == "Entropy" and source.stat().st_size < SMALL_MODEL_BYTES
    with contextlib.redirect_stdout(None):
        quantization.quantize_static(
            source,
            target,
            Reader(feeds),
            # By default it also rounds a transformer's masks and residual stream, to its ruin.
            op_types_to_quantize=["Conv", "Gemm", "MatMul"] if is_transformer else None,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
            extra_options={"CalibStridedMinMax": len(feeds) if at_once else 1},
        )


def quantize_with_nncf(
    source: Path, target: Path, feeds: list[Feed], preset: str, is_transformer: bool
) -> None:
    # Without this module, NNCF and OpenVINO send no telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    with patch.dict(os.environ, NNCF_CI="1"), contextlib.redirect_stdout(None):
        import nncf

        nncf.set_log_level(logging.ERROR)
        quantized = nncf.quantize(
            onnx.load(source),
            nncf.Dataset(feeds),
            preset=nncf.QuantizationPreset(preset),
            subset_size=len(feeds),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            # The fix gives up a bit against saturation, of which there is none here.
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.DISABLE
            ),
        )
    onnx.save(quantized, target)
