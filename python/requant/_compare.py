"""Measuring one model against another."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from requant import _core
from requant._arguments import FilePath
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
    kind: str = "values"
    """What the output is taken for: classes, embedding or values."""
    mean_cosine: float | None = None
    worst_cosine: float | None = None
    """For an embedding: the cosine between each vector and the reference's."""


@dataclass(frozen=True)
class Speed:
    """The least time that a run of each model took, on the first batch."""

    reference_milliseconds: float
    milliseconds: float
    is_faster: bool
    """A gain of less than 5% may be noise, and does not count."""


@dataclass(frozen=True)
class Comparison:
    samples: int
    outputs: list[OutputError]
    """In place of outputs that follow NMS, top-k or their like, it has the tensors ahead."""
    reference_accuracy: float | None
    accuracy: float | None
    """With labels: the share of samples that the first output of class scores gets right."""
    damage: list[str] = field(default_factory=list)
    """One sentence for each sign that the model is damaged. None if it is sound."""
    speed: Speed | None = field(default=None, compare=False)


def compare(
    reference: Model,
    model: Model,
    data: Data,
    *,
    labels: Labels | None = None,
    report: FilePath | None = None,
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

    `labels` holds one class number a sample: an array, or a file if `data` is a path. `report`
    names an HTML page to write, on error, ranges and time by layer. The other arguments are as for
    `quantize`.
    """
    pictures = Pictures(
        preset=preset, resize=resize, crop=crop, letterbox=letterbox, mean=mean, std=std, bgr=bgr
    )
    source = open_data(data, reference, batch_size, limit, pictures, labels)
    samples, rows, reference_accuracy, accuracy, damage, speed = _core.compare(
        native_of(reference), native_of(model), source, threads, report or None
    )
    outputs = [OutputError(*row) for row in rows]
    return Comparison(samples, outputs, reference_accuracy, accuracy, damage, Speed(*speed))
