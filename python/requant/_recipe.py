"""Quantizing in steps: a recipe, the quantize pass, and a calibration table."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from requant import _core
from requant._calibration import Calibration
from requant._data import NO_PICTURES, Data, open_data
from requant._model import Model, native_of
from requant._quantize import checked_weight_bits, quantize_options


@dataclass
class NodeRecipe:
    scheme: str
    """How the node computes, as `NodeInfo.scheme` names it."""
    reason: str = ""
    weight_bits: int = 8
    """8, or with groups also 4."""
    weight_group: int = 0
    """For a per-row dense layer or embedding: how many weights share a scale, or 0 for a row."""


@dataclass
class Recipe:
    """Every decision about how a model is quantized. Get one from `choose_recipe`."""

    nodes: dict[str, NodeRecipe]
    ranges: dict[str, tuple[float, float]]
    """The calibration table: a minimum and a maximum by tensor."""
    _native: _core.Recipe = field(repr=False, compare=False)

    @property
    def model(self) -> Model:
        """The float model that the names belong to: simplified, and perhaps equalized."""
        return Model(self._native.model())


def choose_recipe(
    model: Model,
    calib: Data | None = None,
    *,
    method: str = "auto",
    mode: str = "smart",
    target: str = "requant",
    weight_bits: int = 8,
    exclude: str | Iterable[str] = (),
    exclude_ops: str | Iterable[str] = (),
    enable: str | Iterable[str] = (),
    disable: str | Iterable[str] = (),
    statistics: Calibration | None = None,
    threads: int = 0,
) -> Recipe:
    """The recipe that `quantize` would carry out with these arguments.

    With neither `calib` nor `statistics` it has no ranges, and expects that a table is set later.
    """
    data = None if calib is None else open_data(calib, model, None, None, NO_PICTURES)
    options = quantize_options(
        method, mode, target, (exclude, exclude_ops), (enable, disable), statistics, threads
    )
    options.weight_bits = checked_weight_bits(weight_bits)
    native = _core.choose_recipe(native_of(model), data, options)
    for message in native.warnings():
        warnings.warn(message, stacklevel=2)
    nodes = {name: NodeRecipe(*row) for name, row in native.nodes().items()}
    in_order = {name: nodes[name] for name, *_ in _core.list_nodes(native.model())}
    return Recipe(in_order, native.ranges(), native)


def quantize_graph(recipe: Recipe) -> Model:
    """The quantize pass. The result runs as it is, and takes its ranges at run time."""
    rows = {
        name: (node.scheme, node.reason, node.weight_bits, node.weight_group)
        for name, node in recipe.nodes.items()
    }
    return Model(_core.quantize_graph(recipe._native, rows, recipe.ranges))


def set_calibration_table(model: Model, table: Mapping[str, tuple[float, float]]) -> Model:
    """Fixes the ranges of a quantized model's tensors, by their names in the float model."""
    return Model(_core.set_calibration_table(native_of(model), dict(table)))
