"""The functions of mxnet.contrib.quantization, with the arguments that they have in MXNet 1.9.1.

Each result runs on MXNet's kernels. It is always fused, and for the CPU. `quantized_dtype` and
`quantize_granularity` are only checked: each tensor that is never negative is uint8, and each
output channel has its own range.
"""

import base64
import ctypes
import dataclasses
import itertools
import json
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from requant._mxnet_parts import as_feed, feeds_of_iterator, up_to
from requant._mxnet_stock import Choices, quantize_symbol
from requant._mxnet_symbol import Arrays, Symbol, heads_of, nodes_of, to_block, to_symbol

_METHODS = ["none", "naive", "entropy", "auto", "mse", "percentile"]
_ORIGIN = "__requant_origin__"
"""On a variable of quantize_graph's result: what calib_graph needs to start again from float."""


def quantize_model(
    sym: Symbol,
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
) -> tuple[Symbol, Arrays, Arrays]:
    """As MXNet's function of this name: returns (sym, arg_params, aux_params)."""
    _check_common(ctx, quantized_dtype, quantize_granularity)
    choices = _choices(quantize_mode, excluded_sym_names, excluded_op_names, fuses=False)
    method, feeds = _calibration(calib_mode, calib_data, data_names, num_calib_examples)
    params = {**arg_params, **aux_params}
    return quantize_symbol(_symbol(sym), params, choices, method, feeds, logger=logger)


def quantize_model_mkldnn(
    sym: Symbol,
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
) -> tuple[Symbol, Arrays, Arrays]:
    """As `quantize_model`, but excluding a node excludes all that MXNet would fuse with it."""
    _check_common(ctx, quantized_dtype, quantize_granularity)
    choices = _choices(quantize_mode, excluded_sym_names, excluded_op_names, fuses=True)
    method, feeds = _calibration(calib_mode, calib_data, data_names, num_calib_examples)
    params = {**arg_params, **aux_params}
    return quantize_symbol(_symbol(sym), params, choices, method, feeds, logger=logger)


class Collector:
    """Give `collect` to the float model's executor, as its monitor callback.

    With `monitor_all=True` it sees the inputs, and keeps them for `calib_graph` to calibrate on.
    """

    def __init__(self, inputs: Sequence[str]) -> None:
        self.min_max_dict: dict[str, tuple[float, float]] = {}
        """The extremes of each tensor. `calib_graph` takes those that you change as they are."""
        self._extremes: dict[str, tuple[float, float]] = {}
        self._inputs = set(inputs)
        self._feeds: list[Arrays] = []
        self._pending: Arrays = {}
        self._end_of_inputs: str | None = None

    def collect(self, name: bytes, handle: int) -> None:
        import mxnet as mx

        # The array takes the handle over, and frees it.
        array = mx.nd.NDArray(ctypes.cast(handle, ctypes.c_void_p), writable=False)
        tensor = name.decode()
        if tensor in self._inputs or "_output" in tensor:
            values = array.asnumpy()
            low, high = self._extremes.get(tensor, (float("inf"), float("-inf")))
            if values.size > 0:
                ends = min(low, float(values.min())), max(high, float(values.max()))
                self.min_max_dict[tensor] = self._extremes[tensor] = ends
            if tensor in self._inputs:
                self._pending[tensor] = values
                return
        # An input shows once for each reader, so another name must tell one run from the next.
        if self._pending.keys() == self._inputs and self._end_of_inputs in (None, tensor):
            self._end_of_inputs = tensor
            self._feeds.append(self._pending)
            self._pending = {}

    def _findings(self) -> tuple[list[Arrays] | None, dict[str, tuple[float, float]]]:
        """The batches, and the ranges that take the place of what they show."""
        if not self._feeds:
            return None, self.min_max_dict
        ranges = self.min_max_dict.items()
        changed = {name: ends for name, ends in ranges if ends is not self._extremes.get(name)}
        return [as_feed(feed) for feed in self._feeds], changed


def quantize_graph(
    sym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    ctx: object = None,
    excluded_sym_names: list[str] | None = None,
    excluded_op_names: list[str] | None = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, Arrays, Arrays, Any]:
    """Returns an uncalibrated (sym, arg_params, aux_params), and a collector for `calib_graph`."""
    _check_common(ctx, quantized_dtype, quantize_granularity)
    choices = _choices(quantize_mode, excluded_sym_names, excluded_op_names, fuses=False)
    method = _method(calib_mode, LayerOutputCollector)
    symbol, params = _symbol(sym), {**arg_params, **aux_params}
    result, arguments, _ = quantize_symbol(symbol, params, choices, "none", None, logger=logger)

    heads = heads_of(result.tojson())
    origin = json.dumps([symbol.tojson(), dataclasses.asdict(choices)]).encode()
    nodes_of(heads)[0].attrs[_ORIGIN] = base64.b64encode(zlib.compress(origin)).decode()
    collector = LayerOutputCollector if method == "customize" else None
    if method not in ("none", "customize"):
        collector = Collector([name for name in symbol.list_inputs() if name not in params])
    # All states, since a script hands them on to calib_graph.
    return to_symbol(heads), arguments, dict(aux_params), collector


def calib_graph(
    qsym: Symbol,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    collector: Any,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = logging,
) -> tuple[Symbol, Arrays, Arrays]:
    """Takes `quantize_graph`'s symbol, the float parameters, and the filled collector."""
    import mxnet as mx

    _check_choice("calib_mode", calib_mode, [*_METHODS[1:], "customize"])
    _check_common(None, quantized_dtype)
    nodes = nodes_of(heads_of(_symbol(qsym).tojson()))
    origin = next((node.attrs[_ORIGIN] for node in nodes if _ORIGIN in node.attrs), None)
    if origin is None:
        raise ValueError("qsym must be the symbol that requant.mxnet.quantize_graph returned")
    symbol_json, choices = json.loads(zlib.decompress(base64.b64decode(origin)))
    if isinstance(collector, Collector):
        feeds, ranges = collector._findings()
    elif calib_mode == "entropy":
        thresholds = mx.contrib.quantization._get_optimal_thresholds
        feeds, ranges = None, thresholds(collector.hist_dict, "auto")
    else:
        feeds, ranges = None, collector.min_max_dict
    if feeds is None and not ranges:
        raise ValueError(
            "the collector has seen nothing. Run the float model after "
            "set_monitor_callback(collector.collect, monitor_all=True)"
        )
    method = "naive" if calib_mode == "customize" or feeds is None else str(calib_mode)
    symbol, params = to_symbol(heads_of(symbol_json)), {**arg_params, **aux_params}
    return quantize_symbol(symbol, params, Choices(**choices), method, feeds, ranges, logger)


def quantize_net_v2(
    network: Any,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: list[str] | None = None,
    exclude_layers_match: list[str] | None = None,
    exclude_operators: list[str] | None = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: object = None,
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> Any:
    """Takes a HybridBlock, and returns a SymbolBlock.

    `calib_data` is a DataIter, or an iterable such as a DataLoader. Each of its batches holds the
    block's inputs in their order, and then anything else, such as labels.
    """
    import mxnet as mx

    _check_common(ctx, quantized_dtype, quantize_granularity)
    method = _method(calib_mode, LayerOutputCollector)
    if not isinstance(network, mx.gluon.HybridBlock):
        raise ValueError(f"network must be a HybridBlock, not a {type(network).__name__}")
    if calib_data is None and (method != "none" or not data_shapes):
        needed = "data_shapes or calib_data" if method == "none" else "calib_data"
        raise ValueError(f"calib_mode={method!r} needs {needed}")

    batches = _block_inputs(calib_data, data_shapes or [], num_calib_examples)
    first = next(batches, None)
    if first is None:
        raise ValueError("calib_data has no samples. Give at least one")
    merges_clips = _trace(network, first)
    variables, symbol = network._cached_graph
    symbol, names = (
        symbol.as_nd_ndarray() if mx.is_np_array() else symbol,
        [v.name for v in variables],
    )
    used = set(symbol.list_inputs())
    params = {p.name: p._reduce() for p in network.collect_params().values() if p.name in used}
    feeds: Any = (
        as_feed(dict(zip(names, _merged(batch) if merges_clips else batch, strict=False)))
        for batch in itertools.chain([first], batches)
    )

    pieces = list(exclude_layers_match or [])
    nodes = nodes_of(heads_of(symbol.tojson()))
    matches = [node.name for node in nodes if any(piece in node.name for piece in pieces)]
    excluded = _as_list("exclude_layers", exclude_layers) + matches
    choices = _choices(quantize_mode, excluded, list(exclude_operators or []), fuses=True)
    ranges = None
    if method == "customize":
        feeds = list(feeds)
        _monitor(symbol, as_feed(params), feeds, LayerOutputCollector)
        method, ranges = "naive", LayerOutputCollector.min_max_dict
    result, arguments, states = quantize_symbol(
        symbol, params, choices, method, None if method == "none" else feeds, ranges, logger
    )
    return to_block(result, names, arguments | states)


def quantize_net(
    network: Any,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: list[str] | None = None,
    exclude_layers_match: list[str] | None = None,
    exclude_operators: list[str] | None = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: object = None,
    logger: Any = None,
) -> Any:
    """As `quantize_net_v2`, with fewer arguments."""
    return quantize_net_v2(
        network,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        exclude_layers=exclude_layers,
        exclude_layers_match=exclude_layers_match,
        exclude_operators=exclude_operators,
        calib_data=calib_data,
        data_shapes=data_shapes,
        calib_mode=calib_mode,
        num_calib_examples=num_calib_examples,
        ctx=ctx,
        logger=logger,
    )


def _block_inputs(data: Any, shapes: Sequence[Any], limit: int | None) -> Iterator[list[Any]]:
    """The arrays of each batch. Without data, one batch of zeros."""
    import mxnet as mx

    feeds: Iterator[Arrays]
    if data is None:
        zeros = [mx.nd.zeros(item[1], dtype=getattr(item, "dtype", "float32")) for item in shapes]
        return iter([zeros])
    if isinstance(data, mx.io.DataIter):
        names = [description[0] for description in data.provide_data]
        return ([feed[name] for name in names] for feed in feeds_of_iterator(data, limit))

    def counted(batch: Any) -> tuple[Arrays, int]:
        arrays = batch if isinstance(batch, list | tuple) else [batch]
        leading = itertools.takewhile(lambda array: hasattr(array, "shape"), arrays)
        feed = as_feed({str(place): array for place, array in enumerate(leading)})
        if not feed:
            raise ValueError(
                f"a batch of calib_data holds no array: it is a {type(batch).__name__}"
            )
        return feed, len(feed["0"])

    feeds = up_to(limit, map(counted, data))
    return (list(feed.values()) for feed in feeds)


def _merged(batch: list[Any]) -> list[Any]:
    """MXNet takes data of five or more axes for clips of a video, and makes each a sample."""
    return [batch[0].reshape((-1, *batch[0].shape[2:])), *batch[1:]]


def _trace(network: Any, batch: list[Any]) -> bool:
    """Runs the block, so that it has a graph and parameters. Returns whether it takes `_merged`."""
    import mxnet as mx

    network.hybridize()
    if batch[0].ndim > 4:
        try:
            _run_on_leading(network, _merged(batch))
            return True
        except (mx.MXNetError, ValueError):
            network.hybridize()  # Its kernels have three axes, then.
    _run_on_leading(network, batch)
    return False


def _run_on_leading(network: Any, batch: list[Any]) -> None:
    """Leaves out arrays at the end, such as labels, until the block takes the rest."""
    import mxnet as mx

    if isinstance(network, mx.gluon.SymbolBlock):
        batch = batch[: len(network._cached_graph[0])]
    inputs = [array.as_np_ndarray() for array in batch] if mx.is_np_array() else batch
    for count in range(len(inputs), 0, -1):
        try:
            network(*inputs[:count])
            return
        except TypeError:
            if count == 1:
                raise


def _monitor(symbol: Symbol, params: Arrays, feeds: list[Arrays], collector: Any) -> None:
    """Shows a collector the tensors that MXNet's function would, under the same names."""
    import mxnet as mx

    fused = symbol.get_backend_symbol("MKLDNN_QUANTIZE")
    for feed in feeds:
        executor = fused.bind(mx.cpu(), params | feed, grad_req="null", aux_states=params)
        executor.set_monitor_callback(collector.collect, monitor_all=True)
        executor.forward(is_train=False)
        mx.nd.waitall()


def _symbol(sym: Symbol) -> Symbol:
    import mxnet as mx

    return mx.sym.load(sym) if isinstance(sym, str) else sym


def _calibration(
    calib_mode: str | None, data: Any, data_names: Sequence[str], limit: int | None
) -> tuple[str, Iterator[Arrays] | None]:
    import mxnet as mx

    method = _method(calib_mode, None)
    if method == "none":
        return method, None
    if not isinstance(data, mx.io.DataIter):
        raise ValueError(f"calib_mode={method!r} needs a DataIter as calib_data")
    names = [description[0] for description in data.provide_data]
    if sorted(names) != sorted(data_names):
        raise ValueError(f"calib_data provides {names}, but data_names is {list(data_names)}")
    return method, feeds_of_iterator(data, limit)


def _method(calib_mode: str | None, collector: Any) -> str:
    method = calib_mode or "none"
    _check_choice("calib_mode", method, _METHODS if collector is None else [*_METHODS, "customize"])
    return method


def _choices(
    mode: str, names: list[str] | None, operators: list[str] | None, *, fuses: bool
) -> Choices:
    _check_choice("quantize_mode", mode, ["smart", "full"])
    names = _as_list("excluded_sym_names", names)
    return Choices(mode, names, _as_list("excluded_op_names", operators), fuses)


def _check_common(ctx: object, dtype: str, granularity: str = "tensor-wise") -> None:
    _check_choice("quantized_dtype", dtype, ["int8", "uint8", "auto"])
    _check_choice("quantize_granularity", granularity, ["tensor-wise", "channel-wise"])
    if getattr(ctx, "device_type", "cpu") == "gpu":
        raise ValueError("the result runs only on the CPU. Give ctx=mx.cpu()")


def _check_choice(argument: str, value: str | None, choices: list[str]) -> None:
    if value not in choices:
        raise ValueError(f"{argument} is {value!r}. The choices are {choices}")


def _as_list(argument: str, names: list[str] | None) -> list[str]:
    if not isinstance(names, list | None):
        raise ValueError(f"{argument} must be a list of strings, not {type(names).__name__}")
    return names or []
