"""Photographs, digits and sentences, each as the input of one run."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image

from harness import datasets, hub
from harness.array import Array
from harness.datasets import Split
from harness.locations import shared_data
from harness.speech import spoken

Feed: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Samples:
    feeds: list[Feed]
    labels: Array | None = None


Source: TypeAlias = Callable[[Split, int], Samples]


def named(name: str, dataset: Callable[[Split, int], datasets.Samples]) -> Source:
    def source(split: Split, count: int) -> Samples:
        samples = dataset(split, count)
        return Samples([{name: sample[None]} for sample in samples.data], samples.labels)

    return source


def photographs(
    name: str,
    size: tuple[int, int],
    colours: str = "RGB",
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
) -> Source:
    """Stretched to `size` (height, width), in RGB, BGR or L, and normalized from 0 to 255."""

    def prepared(picture: Image.Image) -> Array:
        picture = picture.resize(size[::-1], Image.Resampling.BILINEAR)
        pixels = np.atleast_3d(np.asarray(picture.convert("L") if colours == "L" else picture))
        values = ((pixels[..., ::-1] if colours == "BGR" else pixels) - np.array(mean)) / std
        return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)

    def source(split: Split, count: int) -> Samples:
        return Samples([{name: prepared(x)} for x in datasets.photographs(split, count)[0]])

    return source


def changed(original: Source, change: Callable[[Feed], Feed]) -> Source:
    def source(split: Split, count: int) -> Samples:
        samples = original(split, count)
        return Samples([change(feed) for feed in samples.feeds], samples.labels)

    return source


def sentences(repository: str, inputs: Sequence[str]) -> Source:
    """SST-2: phrases of its training set to calibrate on, and its development set to evaluate."""

    def source(split: Split, count: int) -> Samples:
        name = "sst2_train_500" if split == "calibration" else "sst2_dev"
        with shared_data(f"text/{name}.tsv").open() as table:
            rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))[:count]
        tokenize = hub.tokenizer(repository)
        tokens = [tokenize(row["sentence"], return_token_type_ids=True) for row in rows]
        feeds = [{key: np.array([each[key]], np.int64) for key in inputs} for each in tokens]
        return Samples(feeds, np.array([int(row["label"]) for row in rows]))

    return source


def speech(name: str) -> Source:
    """SST-2's sentences as espeak-ng speaks them: at 16 kHz, with zero mean and unit variance."""

    def normalized(sentence: str) -> Array:
        values = spoken(sentence)
        return np.asarray((values - values.mean()) / values.std(), np.float32)[None]

    def source(split: Split, count: int) -> Samples:
        with shared_data("text/sst2_dev.tsv").open() as table:
            rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
            short = [row["sentence"] for row in rows if 30 <= len(row["sentence"]) <= 60]
        chosen = short[split == "evaluation" :: 2][:count]
        return Samples([{name: normalized(sentence)} for sentence in chosen])

    return source
