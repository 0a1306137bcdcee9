"""Making an int8 model from a float one."""

import logging
import os
import warnings
from collections.abc import Iterable, Sequence

from requant import _core
from requant._arguments import FilePath
from requant._data import Data, Pictures, Size, open_data
from requant._model import Model, native_of


def quantize(
    model: Model,
    calib: Data | None = None,
    *,
    method: str = "auto",
    mode: str = "smart",
    target: str = "requant",
    exclude: str | Iterable[str] = (),
    exclude_ops: str | Iterable[str] = (),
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
) -> Model:
    """Makes an int8 model with the same inputs and outputs.

    Args:
        calib: Typical inputs: an array whose first axis counts samples, a dict of such arrays, an
            iterable of batches (each an array or a dict), or a path as for `requant quantize`.
        method: How ranges are chosen: auto, naive, entropy, percentile, mse, or none, which needs
            no data and takes them at run time.
        mode: smart, or full for all that can be int8.
        target: The runtime that the model is for: requant, mxnet or onnx.
        exclude: Nodes that stay in float.
        exclude_ops: Operators that stay in float.
        report: An HTML page to write, on error, ranges and time by layer.
        threads: As for `Session`.
        batch_size: Samples in one run.
        limit: Reads at most this many samples, or ready batches.
        preset, resize, crop, letterbox, mean, std, bgr: How pictures become inputs, as the flags
            of those names.
    """
    pictures = Pictures(
        preset=preset, resize=resize, crop=crop, letterbox=letterbox, mean=mean, std=std, bgr=bgr
    )
    data = None if calib is None else open_data(calib, model, batch_size, limit, pictures)
    quantized, messages, slowness = _core.quantize_model(
        native_of(model),
        data,
        method,
        mode,
        target,
        _names(exclude),
        _names(exclude_ops),
        threads,
        os.fspath(report or ""),
    )
    for message in messages:
        warnings.warn(message, stacklevel=2)
    if slowness:
        # Not a warning, which may be set to raise: what raises must not depend on timing.
        logging.getLogger("requant").warning("the int8 model is %s", slowness)
    return Model(quantized)


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
