"""Calibration, comparison and inference over a Ray Dataset. It needs `pip install requant[ray]`.

A row is one sample, with a column for each of the model's inputs. Ray Data cuts the rows into
shards, spreads them, and repeats a shard whose worker has died.
"""

import functools
import operator
import pickle
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from requant import _calibration, _core
from requant._compare import Comparison, Kinds, comparison_of, kinds_by_name
from requant._data import Pictures, open_data
from requant._errors import invalid_input, invalid_option
from requant._model import Model, input_names, load_plugin, loaded_plugins, native_of
from requant._session import Session

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("requant.ray needs Ray: pip install 'requant[ray]'") from error

__all__ = ["calibrate", "compare", "run"]

# Ray need not be installed where types are checked.
_Dataset: TypeAlias = Any
_Columns: TypeAlias = dict[str, NDArray[Any]]
_Result = TypeVar("_Result")


def calibrate(
    model: Model,
    dataset: _Dataset,
    *,
    columns: Mapping[str, str] | None = None,
    shard_size: int = 256,
    threads: int = 1,
) -> _calibration.Calibration:
    """The statistics of all rows, for `requant.quantize`.

    Args:
        columns: By input, the column that feeds it, if that has another name.
        shard_size: Rows that a worker takes at a time.
        threads: Threads, and CPUs, of each worker.
    """
    shipped, sources = _Shipped(model), _sources(model, columns)

    def gather(shard: _Columns) -> _calibration.Calibration:
        return _calibration.calibrate(shipped.model(), _samples(shard, sources), threads=threads)

    return functools.reduce(operator.add, _summaries(dataset, gather, shard_size, threads))


def compare(
    reference: Model,
    model: Model,
    dataset: _Dataset,
    *,
    labels: str | None = None,
    kinds: Kinds | None = None,
    columns: Mapping[str, str] | None = None,
    shard_size: int = 256,
    threads: int = 1,
) -> Comparison:
    """As `requant.compare`, without the speed and the nodes at fault.

    `labels` names a column of class numbers.
    """
    shipped, sources = (_Shipped(reference), _Shipped(model)), _sources(reference, columns)
    stated = kinds_by_name(kinds)

    def measure(shard: _Columns) -> tuple[list[str], list[float]]:
        first, second = (each.model() for each in shipped)
        classes = None if labels is None else _column(shard, labels)
        data = open_data(_samples(shard, sources), first, None, None, _NO_PICTURES, classes)
        return _core.compare_shard(native_of(first), native_of(second), data, threads, stated)

    shards = list(_summaries(dataset, measure, shard_size, threads))
    return comparison_of(_core.merge_comparisons(shards))


def run(
    model: Model,
    dataset: _Dataset,
    *,
    columns: Mapping[str, str] | None = None,
    batch_size: int = 16,
    threads: int = 1,
) -> _Dataset:
    """A lazy Dataset in which the model's outputs have taken the place of its inputs."""
    shipped, sources = _Shipped(model), _sources(model, columns)

    def infer(batch: _Columns) -> Iterator[_Columns]:
        feed = {name: _column(batch, column) for name, column in sources.items()}
        kept = {name: rows for name, rows in batch.items() if name not in sources.values()}
        # Ray keeps rows of different shapes as objects. Those run one at a time.
        is_ragged = any(rows.dtype == object for rows in feed.values())
        start = 0
        for part in _samples(batch, sources) if is_ragged else [feed]:
            count = len(next(iter(part.values())))
            outputs = shipped.session(threads).run(part)
            _check_rows(outputs, count)
            if taken := sorted(kept.keys() & outputs.keys()):
                raise invalid_option(
                    f"the output '{taken[0]}' would replace a column. Rename the column"
                )
            yield {name: rows[start : start + count] for name, rows in kept.items()} | outputs
            start += count

    return dataset.map_batches(infer, batch_size=batch_size, **_task_options(threads))


_NO_PICTURES = Pictures(
    preset=None, resize=None, crop=None, letterbox=None, mean=None, std=None, bgr=False
)


class _Shipped:
    """A model in Ray's object store, so that it crosses to each machine once."""

    def __init__(self, model: Model) -> None:
        # As bytes, since its plugins must be loaded before it is.
        self._stored = ray.put(pickle.dumps(model))
        self._plugins = tuple(loaded_plugins)

    def model(self) -> Model:
        return _fetch(self._stored, self._plugins)

    def session(self, threads: int) -> Session:
        return _compile(self.model(), threads)


@functools.lru_cache(maxsize=2)
def _fetch(stored: Any, plugins: tuple[Path, ...]) -> Model:
    for plugin in plugins:
        if plugin not in loaded_plugins:
            load_plugin(plugin)
    model: Model = pickle.loads(ray.get(stored))
    return model


@functools.lru_cache(maxsize=2)
def _compile(model: Model, threads: int) -> Session:
    return Session(model, threads=threads)


def _sources(model: Model, columns: Mapping[str, str] | None) -> dict[str, str]:
    sources = {name: name for name in input_names(model)}
    if unknown := [name for name in columns or {} if name not in sources]:
        raise invalid_option(
            f"columns names the inputs {unknown}, but the model's are {list(sources)}"
        )
    return sources | dict(columns or {})


def _column(shard: _Columns, name: str) -> NDArray[Any]:
    if name not in shard:
        raise invalid_option(
            f"the dataset has no column '{name}', only {list(shard)}. Name the right one with "
            "columns={input: column}, or labels=column"
        )
    return shard[name]


def _samples(shard: _Columns, sources: Mapping[str, str]) -> Iterator[_Columns]:
    """A run for each sample, so that not even the last bit of a float depends on its shard."""
    for row in zip(*(_column(shard, column) for column in sources.values()), strict=True):
        yield {name: np.asarray(value)[None] for name, value in zip(sources, row, strict=True)}


def _check_rows(outputs: _Columns, count: int) -> None:
    for name, array in outputs.items():
        if array.shape[:1] != (count,):
            raise invalid_input(
                f"the output '{name}' is {array.shape} for {count} rows, so it makes no column. "
                "Load the model with outputs= whose first axis counts samples"
            )


def _task_options(threads: int) -> dict[str, Any]:
    if threads < 1:
        raise invalid_option(
            f"threads is {threads}, but Ray reserves that many CPUs. Give 1 or more"
        )
    return {"batch_format": "numpy", "num_cpus": threads}


def _summaries(
    dataset: _Dataset, summarize: Callable[[_Columns], _Result], shard_size: int, threads: int
) -> Iterator[_Result]:
    """A summary is a task's result and nothing else, so it counts once however often that ran."""

    def as_row(shard: _Columns) -> _Columns:
        return {"summary": np.array([pickle.dumps(summarize(shard))], object)}

    rows = dataset.map_batches(as_row, batch_size=shard_size, **_task_options(threads))
    row = None
    for row in rows.iter_rows():
        yield pickle.loads(row["summary"])
    if row is None:
        raise invalid_input("the dataset has no rows. Give at least one")
