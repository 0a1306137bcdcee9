"""Reads Fashion-MNIST as the Debian package dataset-fashion-mnist installs it.

The pictures and their labels are Zalando Research's, under the MIT licence.
"""

import gzip
from pathlib import Path

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
PICTURE_HEADER_BYTES = 16
LABEL_HEADER_BYTES = 8


def read_pixels(part: str) -> bytes:
    """One byte a pixel, picture after picture. `part` is "train" or "t10k"."""
    packed = (FOLDER / f"{part}-images-idx3-ubyte.gz").read_bytes()
    return gzip.decompress(packed)[PICTURE_HEADER_BYTES:]


def read_labels(part: str) -> bytes:
    """One byte a picture: its class, from 0 to 9."""
    packed = (FOLDER / f"{part}-labels-idx1-ubyte.gz").read_bytes()
    return gzip.decompress(packed)[LABEL_HEADER_BYTES:]
