"""One model's folder in the cache. Every tool's environment can import this."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from harness.array import Array
from harness.locations import made_once, model_cache

Feed: TypeAlias = dict[str, Array]
Run: TypeAlias = Callable[[], Array]  # runs a loaded model, and gives its first output

SOURCE = "source"
SOURCE_ONNX = "folded.onnx"
SAMPLES = 16
PEER_CALIBRATION = 4  # A peer's speed does not depend on how good its ranges are.


@dataclass(frozen=True)
class Traits:
    is_transformer: bool
    is_convolutional: bool
    is_quantized: bool
    takes_batches: bool


@dataclass(frozen=True)
class Folder:
    """Holds `source/`, which all tools start from, and a folder for each file that one makes."""

    name: str

    @property
    def path(self) -> Path:
        return model_cache().parent / "speed" / self.name

    @property
    def original(self) -> Path:
        """The model as requant reads it."""
        return model_in(self.path / SOURCE)

    @property
    def onnx(self) -> Path:
        """The model with constants folded, and every extent fixed but one called `batch`."""
        return self.path / SOURCE / SOURCE_ONNX

    @property
    def traits(self) -> Traits:
        return Traits(**json.loads((self.path / SOURCE / "traits.json").read_text()))

    def feeds(self, count: int) -> list[Feed]:
        with np.load(self.path / SOURCE / "samples.npz") as stored:
            arrays = dict(stored)
        return [{name: x[i % SAMPLES, ...] for name, x in arrays.items()} for i in range(count)]

    def batch(self, size: int) -> Feed:
        feeds = self.feeds(size)
        if size == 1:
            return {name: x.copy() for name, x in feeds[0].items()}
        return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}

    def expected(self) -> Array:
        """The first output for the first sample, by ONNX Runtime."""
        output: Array = np.load(self.path / SOURCE / "expected.npy")
        return output

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """The folder that `make` fills, or filled in an earlier run."""

        def fill(folder: Path) -> None:
            folder.mkdir()
            make(folder)

        return made_once(self.path / name, fill)

    def forget(self, prefix: str) -> None:
        for path in self.path.glob(f"{prefix}*"):
            shutil.rmtree(path)


def model_in(folder: Path) -> Path:
    symbol_file = folder / "model-symbol.json"
    return symbol_file if symbol_file.exists() else folder / "model.onnx"
