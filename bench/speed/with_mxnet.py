"""MXNet 1.9.1 with oneDNN's fusions, quantized by `quantize_model_mkldnn`."""

import contextlib
import json
from pathlib import Path

import mxnet as mx

from harness.array import Array
from harness.checkpoint import Checkpoint
from harness.program import Program
from speed.folder import PEER_CALIBRATION, Feed, Folder, Run


def converted(folder: Folder, symbol_file: Path) -> Checkpoint:
    """An ONNX model as requant converts it, which is in MXNet's operators where MXNet has them."""
    ((name, array),) = folder.batch(1).items()
    shape = f"{name}={','.join(map(str, array.shape))}"
    Program()("convert", folder.original, "--shape", shape, "-o", symbol_file)
    graph = json.loads(symbol_file.read_text())
    del graph["requant"]
    for node in graph["nodes"]:
        if node["op"] == "null" and node["name"] == name:
            node.update(name="data", attrs={})
    text = json.dumps(graph)
    # MXNet fuses only this addition into a convolution, but it needs equal shapes.
    with contextlib.suppress(mx.MXNetError):
        fusable = text.replace('"broadcast_add"', '"elemwise_add"')
        mx.sym.load_json(fusable).infer_shape(data=array.shape)
        text = fusable
    symbol_file.write_text(text)
    return Checkpoint.load(symbol_file)


def with_mxnet_names(feed: Feed) -> Feed:
    return feed if len(feed) > 1 else {"data": next(iter(feed.values()))}


def make(recipe: str, folder: Folder, target: Path) -> None:
    from accuracy.mxnet_worker import load_model
    from harness.mxnet_int8 import quantize_with_mxnet
    from speed.models import MODELS

    case, symbol_file = MODELS[folder.name], target / "model-symbol.json"
    has_own_file = case.resnet_depth or folder.original.suffix == ".json"
    model = load_model(case) if has_own_file else converted(folder, symbol_file)
    if recipe != "float":
        samples = with_mxnet_names(folder.batch(PEER_CALIBRATION))
        model = quantize_with_mxnet(model, samples, "naive", mode=recipe)
    model.save(symbol_file)


def load(files: Path, _option: str, feed: Feed, _threads: int) -> Run:
    executor = Checkpoint.load(files / "model-symbol.json").bind(with_mxnet_names(feed), fuse=True)

    def run() -> Array:
        outputs: list[Array] = [output.asnumpy() for output in executor.forward(is_train=False)]
        return outputs[0]

    return run
