"""Stands in for ncnn2table and ncnn2int8, which ncnn's wheel lacks.

Like them, it gives convolutions and inner products int8 weights by channel and one symmetric scale
for their input, and lets a convolution put out int8 where only convolutions read it.
"""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.array import Array

CONVOLUTIONS = ("Convolution", "ConvolutionDepthWise")
INT8_TAG = (0x000D4B38).to_bytes(4, "little")
SCALE_TERM = "8"  # the parameter that makes a layer int8; 100 more, and it puts out int8 too


@dataclass
class Layer:
    """A line of a .param file. Its parameters go by number."""

    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    params: dict[str, str]

    @classmethod
    def parse(cls, line: str) -> "Layer":
        kind, name, inputs, outputs, *rest = line.split()
        middle, end = int(inputs), int(inputs) + int(outputs)
        params = dict(pair.split("=") for pair in rest[end:])
        return cls(kind, name, rest[:middle], rest[middle:end], params)

    def __str__(self) -> str:
        counts = f"{len(self.inputs)} {len(self.outputs)}"
        params = [f"{key}={value}" for key, value in self.params.items()]
        return " ".join([self.kind, self.name, counts, *self.inputs, *self.outputs, *params])

    def __getitem__(self, key: int) -> int:
        return int(self.params.get(str(key), 0))

    @property
    def is_quantizable(self) -> bool:
        return self.kind in (*CONVOLUTIONS, "InnerProduct") and len(self.inputs) == 1

    @property
    def weights(self) -> int:
        return self[2] if self.kind == "InnerProduct" else self[6]

    def stored_words(self) -> int:
        """Its share of the .bin file, in four bytes each. A tag comes before weights."""
        if self.kind == "InnerProduct":
            return 1 + self.weights + self[0] * self[1]
        if "onvolution" in self.kind:
            return 1 + self.weights + self[0] * self[5]
        if self.kind == "MemoryData":
            return math.prod(max(1, self[key]) for key in (0, 1, 2, 11))
        if self.kind == "BatchNorm":
            return 4 * self[0]
        return self[0] if self.kind == "PReLU" else 0


def readers(layers: list[Layer], blob: str) -> list[Layer]:
    """The layers that read a blob, behind any Split."""
    found = []
    for layer in (layer for layer in layers if blob in layer.inputs):
        if layer.kind == "Split":
            found += [each for output in layer.outputs for each in readers(layers, output)]
        else:
            found.append(layer)
    return found


def full_scale(largest: Array) -> Array:
    return np.asarray(127 / np.maximum(largest, 1e-6), np.float32)


def int8_record(layer: Layer, stored: bytes, activation_scales: list[Array]) -> bytes:
    is_depthwise = layer.kind == "ConvolutionDepthWise"
    weights = np.frombuffer(stored, np.float32, layer.weights, offset=4)
    rows = weights.reshape(layer[7] if is_depthwise else layer[0], -1)
    scales = full_scale(np.abs(rows).max(axis=1))
    codes = np.rint(rows * scales[:, None]).astype(np.int8).tobytes()
    layer.params[SCALE_TERM] = str((1 if is_depthwise else 2) + 100 * (len(activation_scales) - 1))
    bias = stored[4 + weights.nbytes :]
    padding = bytes(-len(codes) % 4)
    return INT8_TAG + codes + padding + bias + np.hstack([scales, *activation_scales]).tobytes()


def quantize(param_file: Path, bin_file: Path, largest: Callable[[list[str]], Array]) -> None:
    """Rewrites both files. `largest` gives the largest magnitude that each blob takes."""
    magic, counts, *lines = param_file.read_text().splitlines()
    layers = [Layer.parse(line) for line in lines]
    if 4 * sum(layer.stored_words() for layer in layers) != bin_file.stat().st_size:
        raise NotImplementedError("the model has weights in a kind of layer that is not known here")
    blobs = [layer.inputs[0] for layer in layers if layer.is_quantizable]
    scale_of = dict(zip(blobs, full_scale(largest(blobs)), strict=True))

    source, records = io.BytesIO(bin_file.read_bytes()), []
    for layer in layers:
        record = source.read(4 * layer.stored_words())
        if layer.is_quantizable:
            scales = [scale_of[layer.inputs[0]]]
            after = readers(layers, layer.outputs[0])
            if after and all(x.kind in CONVOLUTIONS and x.is_quantizable for x in (layer, *after)):
                scales.append(scale_of[after[0].inputs[0]])
            record = int8_record(layer, record, scales)
        records.append(record)
    bin_file.write_bytes(b"".join(records))
    param_file.write_text("\n".join([magic, counts, *map(str, layers), ""]))
