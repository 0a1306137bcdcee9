"""OpenVINO with fixed shapes, quantized by NNCF."""

import os
import sys
from pathlib import Path

from speed.folder import PEER_CALIBRATION, SOURCE, SOURCE_ONNX, Feed, Folder, Run

# Without this module, NNCF and OpenVINO send no telemetry.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["NNCF_CI"] = "1"

import openvino  # noqa: E402


def make(recipe: str, folder: Folder, target: Path) -> None:
    import nncf

    quantized = nncf.quantize(
        openvino.Core().read_model(folder.onnx),
        nncf.Dataset(folder.feeds(PEER_CALIBRATION)),
        preset=nncf.QuantizationPreset.PERFORMANCE,
        subset_size=PEER_CALIBRATION,
        model_type=nncf.ModelType.TRANSFORMER if recipe == "transformer" else None,
        # Both only serve accuracy, and smoothing adds multiplications to the graph.
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            disable_bias_correction=True,
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=-1),
        ),
    )
    openvino.save_model(quantized, target / "model.xml", compress_to_fp16=False)


def load(files: Path, _option: str, feed: Feed, threads: int) -> Run:
    core = openvino.Core()
    model = core.read_model(files / (SOURCE_ONNX if files.name == SOURCE else "model.xml"))
    model.reshape({name: openvino.PartialShape(list(x.shape)) for name, x in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        # Or two virtual cores may count as one.
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array))
    return lambda: request.infer(share_outputs=True)[0]
