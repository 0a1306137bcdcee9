"""Models: reading, describing and writing them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, final

import numpy as np
from numpy.typing import ArrayLike

from requant import _core
from requant._arguments import OPEN, FilePath, OpenShape, to_extents
from requant._graph import Outputs, build_graph

if TYPE_CHECKING:
    from requant._data import Data


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. None stands for what the model leaves open."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class ModelSummary:
    """What `requant inspect` shows."""

    operators: dict[str, int]
    """How many nodes use each operator."""
    int8_layers: list[str]
    float_layers: list[str]
    parameter_count: int
    parameter_bytes: int
    cpu_dependent_nodes: list[str]
    """Float layers ahead of a quantizer. With none, the integers are the same on every CPU."""
    batch_dependent_nodes: list[str]
    """Nodes that take a range at run time. With none, a sample's result ignores its batch."""
    int4_layers: list[str] = field(default_factory=list)
    """Those of `int8_layers` whose weights have 4 bits."""


@dataclass(frozen=True)
class NodeInfo:
    """A node. Its tensors go by their names in the float model, as ranges do."""

    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    scheme: str
    """float, per-tensor, per-row, per-row-state or int16."""
    range: tuple[float, float] | None
    """The calibrated range in which it rounds its result."""


@final
class Model:
    """A network and its parameters, float or quantized. It never changes.

    Get one from `load`, `quantize` or `Model.from_symbols`.
    """

    __slots__ = ("_native",)

    def __init__(self, native: _core.Model, /) -> None:
        if not isinstance(native, _core.Model):
            raise TypeError("get a Model from requant.load(path) or Model.from_symbols(outputs)")
        self._native = native

    @staticmethod
    def from_symbols(outputs: Outputs, params: Mapping[str, ArrayLike] | None = None) -> Model:
        """Makes a model of a symbol, a list of symbols, or a dict that names them.

        A variable with an array in `params` is a parameter, and takes a copy of it. The other
        variables are the inputs.
        """
        return Model(build_graph(outputs, {} if params is None else params))

    @property
    def inputs(self) -> list[TensorInfo]:
        return [_tensor_info(*row) for row in self._native.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """Their shapes are known when those of all inputs are."""
        return [_tensor_info(*row) for row in self._native.outputs()]

    def nodes(self) -> list[NodeInfo]:
        """What `requant inspect --nodes` shows."""
        return [NodeInfo(*row) for row in _core.list_nodes(self._native)]

    def summary(self) -> ModelSummary:
        return ModelSummary(**self._native.summary())

    def save(self, path: FilePath, *, data: Data | None = None) -> list[Path]:
        """Writes `x-symbol.json` and `x-0000.params`, or `x.onnx`, whole or not at all.

        Then it reads the model back, and raises `Error` if its results differ on `data`, which is
        as for `compare`, or else on a random sample. Returns the files' paths.
        """
        from requant._data import NO_PICTURES, open_data

        source = None if data is None else open_data(data, self, None, None, NO_PICTURES)
        files, why_not_run = self._native.save(path, source)
        log_file_not_run(path, why_not_run)
        return files

    def __reduce__(self) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
        return model_from_bytes, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        outputs = [info.name for info in self.outputs]
        return f"<requant.Model from {input_names(self)} to {outputs}>"


def load(
    path: FilePath,
    *,
    params: FilePath | None = None,
    shapes: Mapping[str, OpenShape] | None = None,
    outputs: str | Sequence[str] = (),
) -> Model:
    """Reads `x-symbol.json`, a checkpoint prefix or `x.onnx`.

    `params` is the parameter file, if it is not beside the symbol file. `shapes` replaces the
    shapes that the file declares for its inputs. `outputs` names the tensors or nodes at which the
    graph is cut, in place of its own outputs.
    """
    extents = {name: to_extents(shape, name) for name, shape in (shapes or {}).items()}
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    return Model(_core.load(path, params, extents, names))


def model_from_bytes(stored: bytes) -> Model:
    """Pickles name this function, so it must stay here."""
    return Model(_core.model_from_bytes(stored))


loaded_plugins: list[Path] = []


def load_plugin(path: FilePath) -> None:
    """Loads a shared library with operators or passes. No other thread may be using requant."""
    _core.load_plugin(path)
    loaded_plugins.append(Path(path).absolute())


def log_file_not_run(path: FilePath | None, why: str) -> None:
    if why:
        logging.getLogger("requant").info("%s was read back, but not run, since %s", path, why)


def native_of(model: Model) -> _core.Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a Model, not {type(model).__name__}. Read one with requant.load")
    return model._native


def input_names(model: Model) -> list[str]:
    return [name for name, _, _ in native_of(model).inputs()]


def _tensor_info(name: str, dtype: str | None, extents: list[int] | None) -> TensorInfo:
    shape = None if extents is None else tuple(None if n == OPEN else n for n in extents)
    return TensorInfo(name, None if dtype is None else np.dtype(dtype), shape)
