"""For MXNet's users: the plugin that runs their models on requant's kernels, and MXNet's own
functions for quantizing, so that an old script changes one import.
"""

import itertools
import json
import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from requant import _calibration, _core
from requant._binding import prefix
from requant._model import Model, input_names, load, model_from_bytes
from requant._quantize import quantize

__all__ = ["calibrate", "library_path", "quantize_model", "quantize_model_mkldnn"]

# MXNet is imported only when it is needed, and has no annotations.
_Symbol: TypeAlias = Any
_Arrays: TypeAlias = dict[str, Any]

_FUSED_OPERATORS = {
    "_sg_mkldnn_conv": "Convolution",
    "_sg_mkldnn_fully_connected": "FullyConnected",
}


def library_path() -> str:
    """What `mx.library.load` takes, to add the backend "requant" and the quantized operators."""
    return str(prefix / "lib" / "librequant_mxnet.so")


def calibrate(
    sym: _Symbol,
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
    import mxnet as mx

    mx.library.load(library_path(), verbose=False)
    feeds = _feeds(data)
    first = next(feeds, None)
    if first is None:
        raise _core.Error("the data has no samples. Give at least one")
    args, aux = {**arg_params, **first}, dict(aux_params)
    sources = sym.optimize_for("requant_calibration", args, aux, data_names=list(first))
    model = model_from_bytes(args.pop("requant_float_model").asnumpy().tobytes())

    # An executor would fuse, which MXNet gets wrong for some graphs.
    copies = mx.sym.Group([mx.sym.identity(source) for source in sources])
    compute = mx.nd.CachedOp(mx.sym.load_json(_with_plain_custom_inputs(copies.tojson())))

    def inputs_for(feed: _Arrays) -> _Arrays:
        known = args | aux | feed
        results = compute(*(known[name] for name in sources.list_inputs()))
        arrays = [x.asnumpy() for x in (results if isinstance(results, list) else [results])]
        return dict(zip(input_names(model), arrays, strict=True))

    batches = map(inputs_for, itertools.chain([first], feeds))
    return _calibration.calibrate(model, batches, threads=threads)


def _with_plain_custom_inputs(symbol_json: str) -> str:
    """Has an operator without oneDNN's layouts write each tensor that a Custom node reads.

    Otherwise a CachedOp converts the layout itself, and frees that copy before Python has read it.
    """
    graph = json.loads(symbol_json)
    nodes = graph["nodes"]
    for node in [node for node in nodes if node["op"] == "Custom"]:
        for place, source in enumerate(node["inputs"]):
            if nodes[source[0]]["op"] != "null":
                node["inputs"][place] = [len(nodes), 0, 0]
                name, attrs = f"plain{len(nodes)}", {"scalar": "1"}
                nodes.append(
                    {"op": "_mul_scalar", "name": name, "attrs": attrs, "inputs": [source]}
                )
    return json.dumps(graph, ensure_ascii=False)


def _feeds(data: Any) -> Iterator[_Arrays]:
    import mxnet as mx

    batches: Iterable[Any] = data
    if isinstance(data, mx.io.DataIter):
        names = [description[0] for description in data.provide_data]
        batches = _batches(data, names, names, None)
    elif isinstance(data, Mapping) or hasattr(data, "shape"):
        batches = [data]
    for batch in batches:
        feed = batch if isinstance(batch, Mapping) else {"data": batch}
        yield {
            name: mx.nd.array(array, dtype="float32" if array.dtype == np.float64 else array.dtype)
            for name, array in feed.items()
        }


def quantize_model(
    sym: _Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: object = None,
    excluded_sym_names: list[str] | None = None,
    excluded_op_names: list[str] | None = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> tuple[_Symbol, _Arrays, _Arrays]:
    """As `mxnet.contrib.quantization.quantize_model`: returns (sym, arg_params, aux_params).

    The result runs on MXNet's kernels. It is always fused, and for the CPU, so `ctx` is not read.
    `quantized_dtype` and `quantize_granularity` are only checked: each tensor that is never
    negative is uint8, and each output channel has its own range.
    """
    import mxnet as mx

    method = calib_mode or "none"
    _check_choice("calib_mode", method, ["none", "naive", "entropy", "auto", "mse", "percentile"])
    _check_choice("quantized_dtype", quantized_dtype, ["int8", "uint8", "auto"])
    _check_choice("quantize_mode", quantize_mode, ["smart", "full"])
    _check_choice("quantize_granularity", quantize_granularity, ["tensor-wise", "channel-wise"])
    if method != "none" and not isinstance(calib_data, mx.io.DataIter):
        raise ValueError(f"calib_mode={method!r} needs a DataIter as calib_data")
    if getattr(ctx, "device_type", "cpu") == "gpu":
        raise ValueError("the result runs only on the CPU. Give ctx=mx.cpu()")
    symbol = mx.sym.load(sym) if isinstance(sym, str) else sym

    with tempfile.TemporaryDirectory() as folder:
        float_prefix, int8_prefix = f"{folder}/float", f"{folder}/int8"
        symbol.save(f"{float_prefix}-symbol.json")
        mx.nd.save(f"{float_prefix}-0000.params", {**arg_params, **aux_params})
        model = load(float_prefix)
        batches = _batches(calib_data, data_names, input_names(model), num_calib_examples)
        int8 = quantize(
            model,
            None if method == "none" else batches,
            method=method,
            mode=quantize_mode,
            target="mxnet",
            exclude=_excluded_nodes(symbol, _as_list("excluded_sym_names", excluded_sym_names)),
            exclude_ops=_excluded_operators(
                symbol, _as_list("excluded_op_names", excluded_op_names)
            ),
        )
        symbol_file, _ = int8.save(f"{int8_prefix}-symbol.json")
        arguments, states = mx.model.load_params(int8_prefix, 0)
        known = {*input_names(model), *arguments, *states}
        labels = [name for name in symbol.list_arguments() if name in (label_names or ())]
        result = mx.sym.load_json(_with_labels(symbol_file, known, labels))
    _log_layers(logger, int8)
    return result, arguments, states


quantize_model_mkldnn = quantize_model


def _check_choice(argument: str, value: str, choices: list[str]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} is {value!r}. The choices are {choices}")


def _as_list(argument: str, names: list[str] | None) -> list[str]:
    if not isinstance(names, list | None):
        raise ValueError(f"{argument} must be a list of strings, not {type(names).__name__}")
    return names or []


def _batches(
    data: Any, data_names: Sequence[str], inputs: list[str], limit: int | None
) -> Iterator[_Arrays]:
    """Whole batches until the limit is reached, as in MXNet, but without their padding."""
    names = [description[0] for description in data.provide_data]
    if sorted(names) != sorted(data_names):
        raise ValueError(f"calib_data provides {names}, but data_names is {list(data_names)}")
    seen = 0
    for batch in data:
        feed = {}
        for description, array in zip(data.provide_data, batch.data, strict=True):
            axis = max(getattr(description, "layout", "N").find("N"), 0)
            count = array.shape[axis] - (batch.pad or 0)
            feed[description[0]] = array.asnumpy().take(range(count), axis)
        yield {name: array for name, array in feed.items() if name in inputs}
        seen += count
        if limit is not None and seen >= limit:
            return


def _calls(graph: Any) -> list[Any]:
    return [node for node in graph["nodes"] if node["op"] != "null"]


def _excluded_nodes(symbol: _Symbol, names: list[str]) -> list[str]:
    """A name that MXNet gives to a fused node stands for the nodes inside it."""
    members = {node["name"]: [node] for node in _calls(json.loads(symbol.tojson()))}
    if any(name.startswith("sg_mkldnn_") for name in names):
        fused = json.loads(symbol.get_backend_symbol("MKLDNN_QUANTIZE").tojson())
        for node in _calls(fused):
            for subgraph in node.get("subgraphs", []):
                members[node["name"]] = _calls(subgraph)
    if unknown := [name for name in names if name not in members]:
        warnings.warn(f"cannot exclude {unknown}: there is no node of that name", stacklevel=3)
    return [node["name"] for name in names for node in members.get(name, [])]


def _excluded_operators(symbol: _Symbol, names: list[str]) -> list[str]:
    used = {node["op"] for node in _calls(json.loads(symbol.tojson()))}
    return sorted(used & {_FUSED_OPERATORS.get(name, name) for name in names})


def _with_labels(symbol_file: Path, known: set[str], labels: list[str]) -> str:
    """Saving names each label after its node. The script binds it under its old name."""
    graph = json.loads(symbol_file.read_text(encoding="utf-8"))
    variables = [node for node in graph["nodes"] if node["op"] == "null"]
    unfed = [node for node in variables if node["name"] not in known]
    if len(unfed) == len(labels) and {node["name"] for node in unfed} != set(labels):
        for node, name in zip(unfed, labels, strict=True):
            node["name"] = name
    return json.dumps(graph, ensure_ascii=False)


def _log_layers(logger: logging.Logger | None, model: Model) -> None:
    if logger is not None:
        summary = model.summary()
        logger.info(
            "Quantized %d layers, and left in float: %s",
            len(summary.int8_layers),
            ", ".join(summary.float_layers) or "none",
        )
