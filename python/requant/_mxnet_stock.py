"""Quantizes a symbol for MXNet's own kernels. Its parts are replaced, and the rest stays."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from requant._model import Model
from requant._mxnet_parts import STAY_MARK, Parts, peek, tensor_names
from requant._mxnet_symbol import (
    Arrays,
    Node,
    Symbol,
    heads_of,
    members_of,
    nodes_after,
    nodes_of,
    redirect,
    to_symbol,
    unfuse,
)
from requant._quantize import quantize

_LAYERS = ("Convolution", "FullyConnected")


@dataclass(frozen=True)
class Choices:
    mode: str
    excluded_names: list[str]
    excluded_ops: list[str]
    fuses: bool = False
    """Whether MXNet's function would fuse first, and so exclude a layer along with its ReLU."""


def quantize_symbol(
    symbol: Symbol,
    params: Arrays,
    choices: Choices,
    method: str,
    feeds: Iterable[Arrays] | None,
    ranges: Mapping[str, Any] | None = None,
    logger: Any = None,
) -> tuple[Symbol, Arrays, Arrays]:
    """`ranges` go by the names that MXNet's monitor gives to tensors."""
    example: Arrays = {}
    if feeds is not None:
        example, feeds = peek(feeds)
    params = {name: array for name, array in params.items() if name not in example}
    heads = heads_of(symbol.tojson())
    excluded = _excluded_names(symbol, nodes_of(heads), choices)
    unfuse(heads)
    _mark_what_stays(nodes_of(heads), params, excluded, choices.excluded_ops)
    parts = Parts(to_symbol(heads), params, example)

    int8_layers: list[str] = []
    heads, arrays = parts.heads, parts.params
    layers = [node.name for node in nodes_of(heads) if node.op in _LAYERS]
    if parts.model is None:
        warnings.warn("no node was quantized: each is excluded, or has no int8 form", stacklevel=3)
    else:
        given = _ranges_in_model(symbol, parts, ranges) if ranges else {}
        int8 = quantize(
            parts.model,
            None if feeds is None else parts.batches(feeds),
            method=method if feeds is not None or given else "none",
            mode=choices.mode,
            target="mxnet",
            ranges=given,
        )
        int8_layers = int8.summary().int8_layers
        heads, arrays = _replace_parts(parts, int8)
    if logger:
        in_float = ", ".join(sorted(set(layers) - set(int8_layers))) or "none"
        logger.info("Quantized %d layers, and left in float: %s", len(int8_layers), in_float)

    result = to_symbol(heads)
    arguments, states = (
        {name: arrays[name] for name in names if name in arrays}
        for names in (result.list_arguments(), result.list_auxiliary_states())
    )
    return result, arguments, states


def _fused_nodes(symbol: Symbol, backend: str = "MKLDNN_QUANTIZE") -> list[Node]:
    """Those that the symbol has, and those that MXNet would make."""
    nodes = nodes_of(heads_of(symbol.get_backend_symbol(backend).tojson()))
    return [node for node in nodes if node.is_fused]


def _excluded_names(symbol: Symbol, nodes: list[Node], choices: Choices) -> set[str]:
    """A fused node stands for the nodes inside it, and each of those for all."""
    wanted = set(choices.excluded_names)
    if not wanted and not choices.excluded_ops:
        return wanted
    excluded, known = set(wanted), {node.name for node in nodes}
    is_fused_by_now = choices.fuses or any(node.is_fused for node in nodes)
    for fused in _fused_nodes(symbol):
        names = {fused.name, *members_of(fused)}
        known |= names
        is_named = fused.name in wanted or (is_fused_by_now and not wanted.isdisjoint(names))
        if is_named or fused.op in choices.excluded_ops:
            excluded |= names
    if unknown := sorted(wanted - known):
        warnings.warn(f"cannot exclude {unknown}: there is no node of that name", stacklevel=4)
    return excluded


def _mark_what_stays(
    nodes: list[Node], params: Arrays, excluded: set[str], excluded_ops: list[str]
) -> None:
    def is_fed(node: Node) -> bool:
        return node.is_variable and node.name not in params

    def is_sparse(node: Node) -> bool:
        return node.is_variable and getattr(params.get(node.name), "stype", "default") != "default"

    before_layers = set(nodes_of((node, 0) for node in nodes if node.op in _LAYERS))
    after_labels = nodes_after(nodes, lambda node: is_fed(node) and node not in before_layers)
    # What follows from parameters alone is computed once, and in float.
    for node in nodes_after(nodes, is_fed):
        stays = (
            node in after_labels
            or node.name in excluded
            or node.op in excluded_ops
            or any(is_sparse(source) for source, _ in node.inputs)
            # Written back, these would get a new label, or lose NumPy's rules for shapes.
            or node.op.endswith("Output")
            or node.op.startswith("_np")
        )
        # A Custom node stays anyway, and would hand the mark to its Python class.
        if stays and not node.is_variable and node.op != "Custom":
            node.attrs[STAY_MARK] = "True"


def _ranges_in_model(
    symbol: Symbol, parts: Parts, ranges: Mapping[str, Any]
) -> dict[str, tuple[float, float]]:
    seen = dict(ranges)
    # Binding fuses with the second backend, unless the symbol was fused with the first.
    for fused in (*_fused_nodes(symbol), *_fused_nodes(symbol, "MKLDNN")):
        if (ends := ranges.get(f"{fused.name}_output")) is not None:
            seen.setdefault(f"{members_of(fused)[-1]}_output", ends)

    given = {name: ends for name, ends in seen.items() if name in parts.roles}
    homes: dict[Node, str] = {}  # The model's tensor with the values of each node.
    for node in nodes_of(parts.results):
        name = f"{node.name}_output"
        if name in parts.roles:
            homes[node] = name
        elif node.inputs and (home := homes.get(node.inputs[0][0])):
            # Simplifying drops copies, and a layer takes in the batch norm after it.
            is_norm = "BatchNorm" in node.op
            if is_norm:
                given.pop(home, None)
            if is_norm or node.op in ("_copy", "Dropout", "BlockGrad"):
                homes[node] = home
                given |= {home: seen[name]} if name in seen else {}
    for name, source in zip(parts.sources, tensor_names(list(parts.sources.values())), strict=True):
        if source in seen:
            given[name] = seen[source]
    return {name: (float(low), float(high)) for name, (low, high) in given.items()}


def _replace_parts(parts: Parts, int8: Model) -> tuple[list[tuple[Node, int]], Arrays]:
    """The heads of the symbol with the int8 model in it, and the arrays that it may need."""
    import mxnet as mx

    with tempfile.TemporaryDirectory() as folder:
        symbol_file, params_file = int8.save(f"{folder}/int8-symbol.json")
        results = heads_of(symbol_file.read_text(encoding="utf-8"))
        with mx.util.np_array(False), mx.np_shape(False):
            stored = mx.nd.load(str(params_file)) or {}
    inner, outer = nodes_of(results), nodes_of(parts.heads)
    replacements = dict(zip(parts.results, results, strict=True))
    redirect(outer, replacements)
    heads = [replacements.get(head, head) for head in parts.heads]
    variables = [node for node in inner if node.is_variable]
    inputs = {
        (node, 0): replacements.get(source, source)
        for node in variables
        if (source := parts.sources.get(node.name))
    }
    redirect(inner, inputs)
    heads = [inputs.get(head, head) for head in heads]

    # A weight that both sides read may have other values in the int8 model.
    taken = {node.name for node in set(outer) & set(nodes_of(heads)) if node.is_variable}
    values = {key.partition(":")[2]: array for key, array in stored.items()}
    arrays = dict(parts.params)
    for node in variables:
        if (value := values.get(node.name)) is not None:
            while node.name in taken:
                node.name += "_"
            taken.add(node.name)
            arrays[node.name] = value
    return heads, arrays
