"""Statistics of a float model, to be saved, merged and used again."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from requant import _core
from requant._arguments import FilePath
from requant._data import Data, Pictures, Size, open_data
from requant._model import Model, native_of


class Calibration:
    """What a float model's tensors did on some data. `a + b` merges two of the same model."""

    def __init__(self, native: _core.Calibration) -> None:
        self._native = native

    @classmethod
    def load(cls, path: FilePath) -> "Calibration":
        return cls(_core.load_calibration(path))

    def save(self, path: FilePath) -> None:
        self._native.save(path)

    @property
    def samples(self) -> int:
        return self._native.samples()

    def __add__(self, other: "Calibration") -> "Calibration":
        return Calibration(self._native.merged_with(other._native))

    def __getstate__(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "statistics.npz"))
            return path.read_bytes()

    def __setstate__(self, state: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "statistics.npz")).write_bytes(state)
            self._native = _core.load_calibration(path)


def calibrate(
    model: Model,
    data: Data,
    *,
    threads: int = 0,
    batch_size: int | None = None,
    limit: int | None = None,
    preset: str | None = None,
    resize: Size | None = None,
    crop: Size | None = None,
    letterbox: Size | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool = False,
) -> Calibration:
    """Gathers the statistics that `quantize` takes in place of data. The arguments are as there."""
    pictures = Pictures(
        preset=preset, resize=resize, crop=crop, letterbox=letterbox, mean=mean, std=std, bgr=bgr
    )
    source = open_data(data, model, batch_size, limit, pictures)
    return Calibration(_core.gather(native_of(model), source, threads))
