"""For MXNet's users: the plugin that runs their models on requant's kernels, and MXNet's own
functions for quantizing, so that an old script changes one import.
"""

import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from requant import _calibration, _core
from requant._arguments import FilePath
from requant._errors import invalid_input
from requant._model import Model, input_names, load, native_of
from requant._mxnet_parts import (
    Parts,
    as_feed,
    feed_of_batch,
    feeds_of_iterator,
    library_path,
    load_library,
    peek,
)
from requant._mxnet_scripts import (
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_model_mkldnn,
    quantize_net,
    quantize_net_v2,
)
from requant._mxnet_symbol import Arrays, Symbol, to_block
from requant._quantize import quantize

__all__ = [
    "calib_graph",
    "calibrate",
    "calibrate_buckets",
    "library_path",
    "load_block",
    "load_checkpoint",
    "quantize_graph",
    "quantize_model",
    "quantize_model_mkldnn",
    "quantize_net",
    "quantize_net_v2",
]


def load_checkpoint(model: Model | FilePath, *, threads: int = 0) -> tuple[Symbol, Arrays, Arrays]:
    """Gives (sym, arg_params, aux_params) that run a model on requant's kernels, bit for bit.

    `model` is a Model, or a path as for `requant.load`. This loads the plugin.
    """
    import mxnet as mx

    load_library()
    stored = native_of(model if isinstance(model, Model) else load(model)).to_bytes()
    args = {"model": mx.nd.array(np.frombuffer(stored, np.uint8), mx.cpu(), np.uint8)}
    symbol = mx.sym.var("model").optimize_for(
        "requant_model", args, {}, mx.cpu(), skip_infer=True, threads=threads
    )
    args.pop("model", None)
    return symbol, args, {}


def load_block(model: Model | FilePath, *, threads: int = 0) -> Any:
    """As `load_checkpoint`, but gives a SymbolBlock, which takes the model's inputs in order."""
    model = model if isinstance(model, Model) else load(model)
    symbol, args, _ = load_checkpoint(model, threads=threads)
    return to_block(symbol, input_names(model), args)


def calibrate(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    data: Any,
    *,
    threads: int = 0,
) -> _calibration.Calibration:
    """Gathers statistics for `optimize_for`, and lets MXNet run the operators that requant lacks.

    `data` is a DataIter, one batch, or an iterable of batches. A batch is a dict of arrays by
    input, or the array for the input "data".
    """
    first, feeds = peek(_feeds(data))
    parts = Parts(sym, {**arg_params, **aux_params}, first)
    return _calibration.calibrate(_model_of(parts), parts.batches(feeds), threads=threads)


def calibrate_buckets(
    sym_gen: Callable[[Any], tuple[Symbol, Any, Any]],
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    data: Iterable[Any],
    path: FilePath,
    *,
    method: str = "naive",
    threads: int = 0,
) -> None:
    """Writes one JSON file of ranges that `optimize_for` takes for every bucket of a model.

    `sym_gen` is that of the BucketingModule, and `data` gives DataBatches with a `bucket_key`.
    `method` is naive, entropy, percentile or mse.
    """
    import mxnet as mx

    if method not in (methods := ["naive", "entropy", "percentile", "mse"]):
        raise ValueError(f"method is {method!r}. The choices are {methods}")
    if Path(path).suffix.lower() != ".json":
        raise ValueError(f"{path}: optimize_for knows ranges by their ending. End it with .json")
    _core.check_calibration_path(path)
    if isinstance(data, mx.io.DataIter):
        data.reset()
    buckets = defaultdict(list)
    for batch in data:
        buckets[batch.bucket_key].append(feed_of_batch(batch, data)[0])
    if not buckets:
        raise invalid_input("the data has no samples. Give at least one")

    ranges: dict[str, tuple[float, float]] = {}
    for key, feeds in buckets.items():
        parts = Parts(sym_gen(key)[0], {**arg_params, **aux_params}, feeds[0])
        for tensor, (low, high) in _ranges_of(parts, feeds, method, threads).items():
            if role := parts.roles.get(tensor):
                other_low, other_high = ranges.get(role, (low, high))
                ranges[role] = min(low, other_low), max(high, other_high)
    _core.save_ranges(ranges, path)


def _ranges_of(
    parts: Parts, feeds: list[Arrays], method: str, threads: int
) -> dict[str, tuple[float, float]]:
    model = _model_of(parts)
    statistics = _calibration.calibrate(model, parts.batches(feeds), threads=threads)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # One bucket may well have few samples, since its ranges are joined with the others'.
        warnings.simplefilter("ignore", UserWarning)
        path = Path(folder, "ranges.json")
        quantize(model, statistics=statistics, method=method, save_ranges=path, threads=threads)
        return _core.load_ranges(path)


def _model_of(parts: Parts) -> Model:
    if parts.model is None:
        raise _core.Error("the symbol has no float32 layer that requant can run in int8")
    return parts.model


def _feeds(data: Any) -> Iterable[Arrays]:
    import mxnet as mx

    if isinstance(data, mx.io.DataIter):
        return feeds_of_iterator(data)
    batches = [data] if isinstance(data, Mapping) or hasattr(data, "shape") else data
    return (as_feed(batch if isinstance(batch, Mapping) else {"data": batch}) for batch in batches)
