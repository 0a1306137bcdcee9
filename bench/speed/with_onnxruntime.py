"""ONNX Runtime, with uint8 data and full-range int8 weights: its fastest types, which saturate."""

from pathlib import Path

import onnxruntime

from speed.folder import PEER_CALIBRATION, SOURCE, SOURCE_ONNX, Feed, Folder, Run


def fuse_transformer(folder: Folder, target: Path, attention: bool) -> None:
    """Layer norms, GELU and perhaps attention become the runtime's own operators."""
    import onnx
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
    from onnxruntime.transformers import fusion_options, optimizer

    from speed.onnx_shapes import fix_shapes

    feed = folder.batch(1)
    kind = "bert" if "input_ids" in feed else "vit"
    fusions = fusion_options.FusionOptions(kind)
    fusions.enable_attention = attention
    # Its patterns expect the graph as it was exported.
    fused = optimizer.optimize_model(str(folder.original), kind, optimization_options=fusions)
    fix_shapes(fused.model, feed, folder.traits.takes_batches)
    # The quantizers skip a tensor of unknown type, and ONNX's inference stops at a fused operator.
    onnx.save(SymbolicShapeInference.infer_shapes(fused.model, auto_merge=True), target)


def make(recipe: str, folder: Folder, target: Path) -> None:
    from onnxruntime import quantization

    from accuracy.onnx_peers import Reader

    source, model = folder.onnx, target / "model.onnx"
    steps = recipe.split("-")
    if "fused" in steps:
        # Its fused attention has a dynamic int8 form, but no static one.
        fuse_transformer(folder, model, attention="qoperator" not in steps)
        source = model
    if "dynamic" in steps:
        # Its dynamic convolution is slower than its float one.
        types = ["Attention", "EmbedLayerNormalization", "Gather", "LSTM", "MatMul"]
        quantization.quantize_dynamic(source, model, types)
    elif recipe != "fused":
        only_products = "products" in steps or "fused" in steps
        formats = quantization.QuantFormat
        quantization.quantize_static(
            source,
            model,
            Reader(folder.feeds(PEER_CALIBRATION)),
            quant_format=formats.QDQ if "qdq" in steps else formats.QOperator,
            op_types_to_quantize=["Conv", "Gemm", "MatMul"] if only_products else None,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibStridedMinMax": 1},
        )


def load(files: Path, option: str, feed: Feed, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_free_dimension_override_by_name("batch", len(next(iter(feed.values()))))
    if option == "u8u8":
        options.add_session_config_entry("session.x64quantprecision", "1")
    path = files / (SOURCE_ONNX if files.name == SOURCE else "model.onnx")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feed)[0]
