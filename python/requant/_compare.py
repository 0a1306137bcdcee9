"""Measuring one model against another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from requant import _core
from requant._arguments import FilePath
from requant._data import Data, Labels, Pictures, Size, open_data
from requant._model import Model, native_of

Kinds: TypeAlias = str | Mapping[str, str]


@dataclass(frozen=True)
class OutputError:
    """How far one output is from the reference's. It is a measurement, not an exception."""

    name: str
    sqnr_db: float
    """10 log10 of the reference's energy over the error's. Infinite where the two are equal."""
    max_abs_error: float
    agreement: float | None
    """For classes or tokens: the share of samples or positions with the same best one."""
    kind: str = "values"
    """What the output is taken for: classes, tokens, embedding or values."""
    mean_cosine: float | None = None
    worst_cosine: float | None = None
    """For an embedding: the cosine between each vector and the reference's."""
    kl_divergence: float | None = None
    """For tokens: the mean Kullback-Leibler divergence from the reference, in nats."""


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
    """One sentence for each sign that the model is damaged."""
    speed: Speed | None = field(default=None, compare=False)
    verdict: str = "no damage found"
    """Or "damaged", "too few samples to tell" or "not all outputs were measured"."""
    doubts: list[str] = field(default_factory=list)
    """One sentence for each thing that the comparison could not show."""
    nodes_at_fault: list[str] = field(default_factory=list, compare=False)
    """Of a damaged model: the few int8 nodes that add the most error, the worst first."""


def comparison_of(native: "_core._Comparison") -> Comparison:
    samples, rows, reference_accuracy, accuracy, damage, times, verdict, doubts, faults = native
    outputs = [OutputError(*row) for row in rows]
    speed = Speed(*times) if any(times) else None
    return Comparison(
        samples, outputs, reference_accuracy, accuracy, damage, speed, verdict, doubts, faults
    )


def kinds_by_name(kinds: Kinds | None) -> dict[str, str]:
    """The empty name stands for all outputs."""
    return {"": kinds} if isinstance(kinds, str) else dict(kinds or {})


def compare(
    reference: Model,
    model: Model,
    data: Data,
    *,
    labels: Labels | None = None,
    report: FilePath | None = None,
    kinds: Kinds | None = None,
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
    models = native_of(reference), native_of(model)
    return comparison_of(
        _core.compare(*models, source, threads, report or None, kinds_by_name(kinds))
    )
