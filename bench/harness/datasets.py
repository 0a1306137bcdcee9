"""Samples to calibrate and to evaluate on, as arrays, so that both tools read the same numbers."""

import csv
import gzip
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from harness.array import Array
from harness.locations import shared_data

Split = Literal["calibration", "evaluation"]


@dataclass(frozen=True)
class Samples:
    data: Array
    labels: Array | None  # None where the pictures are not of the model's classes


def photographs(split: Split, count: int) -> tuple[list[Image.Image], Array]:
    """The first 256 x 256 photographs of a split, with their ImageNet classes."""
    folder = shared_data(f"pictures/{split}")
    with (folder / "labels.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))[:count]
    pictures = [Image.open(folder / row["file"]).convert("RGB") for row in rows]
    return pictures, np.array([int(row["label"]) for row in rows])


def normalized(pictures: list[Image.Image], mean: list[float], std: list[float]) -> Array:
    data = np.stack([np.asarray(picture, np.float32) for picture in pictures]) / 255
    data = (data - np.array(mean, np.float32)) / np.array(std, np.float32)
    return np.ascontiguousarray(data.transpose(0, 3, 1, 2))


def imagenet(split: Split, count: int) -> Samples:
    pictures, labels = photographs(split, count)
    centres = [picture.crop((16, 16, 240, 240)) for picture in pictures]
    return Samples(normalized(centres, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), labels)


def cifar_sized(split: Split, count: int) -> Samples:
    """The same photographs at 32 x 32: good for comparing tools, but without CIFAR labels."""
    pictures, _ = photographs(split, count)
    small = [picture.resize((32, 32), Image.Resampling.BILINEAR) for picture in pictures]
    return Samples(normalized(small, [0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]), None)


def read_idx(name: str, header_bytes: int) -> Array:
    content = gzip.decompress(shared_data(f"mxnet/records/mnist/{name}").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes)


def mnist(split: Split, count: int) -> Samples:
    """MNIST's test set: the first 1000 digits are for calibration, the rest for evaluation."""
    part = slice(0, 1000) if split == "calibration" else slice(1000, None)
    digits = read_idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)[part][:count]
    labels = read_idx("t10k-labels-idx1-ubyte.gz", 8)[part][:count]
    return Samples(digits.astype(np.float32) / 255, labels)
