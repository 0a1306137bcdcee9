"""What ONNX Runtime and OpenVINO make of a file."""

import tempfile
from collections import Counter
from pathlib import Path

import onnx
import onnxruntime
import openvino


def fused_by_onnxruntime(proto):
    """The operators of the graph that it runs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "fused.onnx")
        onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
        return Counter(n.op_type for n in onnx.load(options.optimized_model_filepath).graph.node)


def compile_openvino(proto):
    core = openvino.Core()
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(core.read_model(proto.SerializeToString()), "CPU", options)


def openvino_layer_types(compiled):
    """The type in which each layer with weights runs."""
    layers = {"Convolution", "FullyConnected"}
    infos = [op.get_rt_info() for op in compiled.get_runtime_model().get_ordered_ops()]
    return [
        i["runtimePrecision"].astype(str) for i in infos if i["layerType"].astype(str) in layers
    ]
