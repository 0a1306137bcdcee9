"""Measuring one model against another."""

from collections.abc import Sequence
from dataclasses import dataclass

from requant import _core
from requant._data import Data, Labels, Pictures, Size, open_data
from requant._model import Model, native_of


@dataclass(frozen=True)
class OutputError:
    """How far one output is from the reference's. It is a measurement, not an exception."""

    name: str
    sqnr_db: float
    """10 log10 of the reference's energy over the error's. Infinite where the two are equal."""
    max_abs_error: float
    agreement: float | None
    """For an output with one score a class: the share of samples with the same best class."""


@dataclass(frozen=True)
class Comparison:
    samples: int
    outputs: list[OutputError]
    reference_accuracy: float | None
    accuracy: float | None
    """With labels: the share of samples that the first output of class scores gets right."""


def compare(
    reference: Model,
    model: Model,
    data: Data,
    *,
    labels: Labels | None = None,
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
) -> Comparison:
    """Runs both models on `data`, and measures `model` against `reference`.

    `labels` holds one class number a sample: an array, or a file if `data` is a path. The other
    arguments are as for `quantize`.
    """
    pictures = Pictures(
        preset=preset, resize=resize, crop=crop, letterbox=letterbox, mean=mean, std=std, bgr=bgr
    )
    source = open_data(data, reference, batch_size, limit, pictures, labels)
    samples, rows, reference_accuracy, accuracy = _core.compare(
        native_of(reference), native_of(model), source, threads
    )
    return Comparison(samples, [OutputError(*row) for row in rows], reference_accuracy, accuracy)
