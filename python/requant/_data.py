"""Turns what a caller has, be it a path, arrays or batches, into a source for the library."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from requant import _core
from requant._arguments import ArrayLike, Feed, FilePath, by_name
from requant._errors import invalid_input, invalid_option
from requant._model import Model, native_of

Data: TypeAlias = FilePath | Feed | Iterable[Feed]
Labels: TypeAlias = FilePath | ArrayLike
Size: TypeAlias = int | tuple[int, int]

# A batch, after the words that errors name it by.
_NamedBatch: TypeAlias = tuple[str, dict[str, ArrayLike]]


class Pictures(TypedDict):
    preset: str | None
    resize: Size | None
    crop: Size | None
    letterbox: Size | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    bgr: bool


NO_PICTURES = Pictures(
    preset=None, resize=None, crop=None, letterbox=None, mean=None, std=None, bgr=False
)


def open_data(
    data: Data,
    model: Model,
    batch_size: int | None,
    limit: int | None,
    pictures: Pictures,
    labels: Labels | None = None,
) -> _core.DataSource:
    options = _core.DataOptions()
    options.limit = limit
    if batch_size is not None:
        options.batch_size = batch_size
    label_file = labels if isinstance(labels, str | os.PathLike) else None

    if isinstance(data, str | os.PathLike):
        _set_pictures(options, pictures)
        source = _core.open_path(data, native_of(model), options, label_file)
    else:
        _check_for_arrays(options, pictures, label_file)
        inputs = _core.data_inputs(native_of(model))
        if isinstance(data, Mapping) or _is_array(data):
            batches = _cut_samples(by_name(cast(Feed, data), inputs), model, options)
        elif not isinstance(data, Iterable):
            raise TypeError(
                "data must be a path, an array, a dict of arrays or an iterable of batches, "
                f"not {type(data).__name__}"
            )
        elif batch_size is not None:
            raise invalid_option(
                "ready batches are not regrouped. Leave out batch_size, or give one array"
            )
        else:
            batches = _name_batches(itertools.islice(data, limit), inputs)
        source = _core.open_iterator(batches)

    if labels is None or label_file is not None:
        return source
    return source.with_labels(_class_numbers(labels), limit is not None, native_of(model))


def _is_array(value: object) -> bool:
    return any(hasattr(value, name) for name in ("__array__", "__dlpack__", "asnumpy"))


def _check_for_arrays(
    options: _core.DataOptions, pictures: Pictures, label_file: FilePath | None
) -> None:
    given = [name for name, value in pictures.items() if value is not None and value is not False]
    if given:
        raise invalid_option(
            f"arrays are fed as they are. Leave out the options for pictures: {given}"
        )
    if label_file is not None:
        raise invalid_option(
            "a file of labels goes with data from a path. Give these labels as an array"
        )
    for name, count in (("batch size", options.batch_size), ("limit", options.limit)):
        if count is not None and count < 1:
            raise invalid_option(f"the {name} is {count}. Give 1 or more")


def _cut_samples(
    feed: dict[str, ArrayLike], model: Model, options: _core.DataOptions
) -> Iterator[_NamedBatch]:
    """Along the model's batch axes if the arrays agree in those, and else along the first."""
    arrays = {name: _core.as_array(array) for name, array in feed.items()}
    declared = _core.batch_axes(native_of(model))
    axes = {name: declared.get(name, 0) % x.ndim for name, x in arrays.items() if x.ndim}
    if len({arrays[name].shape[axis] for name, axis in axes.items()}) != 1:
        axes = dict.fromkeys(axes, 0)
    counts = {arrays[name].shape[axis] for name, axis in axes.items()}
    if len(counts) != 1:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise invalid_input(
            f"the arrays' shapes are {shapes}. The first axis of each must count samples"
        )
    count = counts.pop()
    count = min(count, options.limit or count)
    for first in range(0, count, options.batch_size):
        end = min(first + options.batch_size, count)
        origin = f"sample {first}" if end == first + 1 else f"samples {first} to {end - 1}"
        batch: dict[str, ArrayLike] = dict(arrays)
        for name, axis in axes.items():
            index = (*[slice(None)] * axis, slice(first, end))
            batch[name] = arrays[name][index]
        yield origin, batch


def _name_batches(batches: Iterable[Any], inputs: list[str]) -> Iterator[_NamedBatch]:
    for index, batch in enumerate(batches):
        # NumPy would stack a pair of data and labels into one array.
        if not isinstance(batch, Mapping) and not _is_array(batch):
            raise TypeError(
                f"batch {index} is a {type(batch).__name__}. Each batch must be an array or a "
                "dict of arrays, without labels"
            )
        yield f"batch {index}", by_name(batch, inputs)


def _class_numbers(labels: Labels) -> NDArray[Any]:
    array = _core.as_array(labels)
    # MXNet keeps labels in floats.
    if array.ndim != 1 or array.dtype.kind not in "iuf" or np.any(array != np.round(array)):
        raise invalid_input(
            f"the labels are {array.dtype} of shape {array.shape}. Give one whole number a sample"
        )
    return array


def _set_pictures(options: _core.DataOptions, given: Pictures) -> None:
    """The preset first, and then what overrides it, as on the command line."""
    if given["preset"] is not None:
        options.pictures = _core.preset(given["preset"])
    pictures = options.pictures
    resize, crop, letterbox = given["resize"], given["crop"], given["letterbox"]
    if resize is not None or letterbox is not None:
        pictures.resize_shorter = None
    if isinstance(resize, int | np.integer):
        pictures.resize_shorter = resize
    elif resize is not None:
        pictures.resize = _size("resize", resize)
    if crop is not None or letterbox is not None:
        pictures.crop = None if crop is None else _size("crop", crop)
        pictures.letterbox = None if letterbox is None else _size("letterbox", letterbox)
    if given["mean"] is not None:
        pictures.mean = np.ravel(given["mean"]).tolist()
    if given["std"] is not None:
        pictures.std = np.ravel(given["std"]).tolist()
    if given["bgr"]:
        pictures.bgr = True


def _size(name: str, size: Size) -> _core.PictureSize:
    sides = np.ravel(size)
    if len(sides) not in (1, 2) or sides.dtype.kind not in "iu":
        raise invalid_option(f"{name} is {size!r}. Give a size in pixels, as N or (height, width)")
    return _core.PictureSize(int(sides[0]), int(sides[-1]))
