"""ncnn, converted from ONNX by pnnx. It takes one sample a run, so a batch is a loop."""

import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

from harness.array import Array
from speed import ncnn_int8
from speed.folder import PEER_CALIBRATION, Feed, Folder, Run


def open_net(files: Path, threads: int, winograd: bool) -> Any:
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_winograd_convolution = winograd
    net.opt.use_vulkan_compute = False
    if net.load_param(str(files / "model.param")) or net.load_model(str(files / "model.bin")):
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    return net


def extract(net: Any, sample: list[Array], blobs: list[str]) -> list[Array]:
    extractor = net.create_extractor()
    for index, array in enumerate(sample):
        extractor.input(f"in{index}", ncnn.Mat(array))
    results = [extractor.extract(blob) for blob in blobs]
    if any(status for status, _ in results):
        raise RuntimeError("ncnn cannot run what pnnx wrote")
    return [np.array(output) for _, output in results]


def make(recipe: str, folder: Folder, target: Path) -> None:
    pnnx = str(distribution("pnnx").locate_file("pnnx/pnnx"))
    # It leaves other files beside the model.
    (target / "source.onnx").symlink_to(folder.onnx)
    shapes = ",".join(str(list(x.shape)).replace(" ", "") for x in folder.batch(1).values())
    names = ["ncnnparam=model.param", "ncnnbin=model.bin"]
    subprocess.run(
        [pnnx, "source.onnx", f"inputshape={shapes}", "fp16=0", *names], cwd=target, check=True
    )
    for leftover in target.glob("source*"):
        leftover.unlink()
    if recipe == "int8":
        net = open_net(target, threads=1, winograd=False)
        net.opt.lightmode = False  # keeps every blob
        samples = [[x[0] for x in feed.values()] for feed in folder.feeds(PEER_CALIBRATION)]

        def largest(blobs: list[str]) -> Array:
            sizes = [[np.abs(x).max() for x in extract(net, each, blobs)] for each in samples]
            return np.asarray(np.max(sizes, axis=0))

        ncnn_int8.quantize(target / "model.param", target / "model.bin", largest)


def load(files: Path, option: str, feed: Feed, threads: int) -> Run:
    net = open_net(files, threads, winograd=option == "winograd")
    samples = [list(sample) for sample in zip(*feed.values(), strict=True)]
    outputs = sorted(net.output_names())

    def run() -> Array:
        results = [extract(net, sample, outputs) for sample in samples]
        return results[0][0]

    return run
