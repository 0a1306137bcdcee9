from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, final, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Path: TypeAlias = str | PathLike[str]
_Edge: TypeAlias = tuple[int, int]
_TensorRow: TypeAlias = tuple[str, str | None, list[int] | None]
_ErrorRow: TypeAlias = tuple[
    str, float, float, float | None, str, float | None, float | None, float | None
]
_SpeedRow: TypeAlias = tuple[float, float, bool]
_Floats: TypeAlias = NDArray[np.float32]
_Scale: TypeAlias = float | np.floating[Any]
_ZeroPoint: TypeAlias = int | np.integer[Any]

_ErrorKind: TypeAlias = Literal[
    "file_access", "invalid_file", "unsupported", "invalid_input", "invalid_option", "other"
]

class Error(RuntimeError):
    kind: _ErrorKind

# Models

@final
class Model:
    def inputs(self) -> list[_TensorRow]: ...
    def outputs(self) -> list[_TensorRow]: ...
    def summary(self) -> dict[str, Any]: ...
    def to_bytes(self) -> bytes: ...
    def save(self, path: _Path, data: DataSource | None) -> tuple[list[Path], str]: ...

@final
class Session:
    @property
    def threads(self) -> int: ...
    def run(self, inputs: Mapping[str, object], /) -> dict[str, NDArray[Any]]: ...

def version() -> str: ...
def load_plugin(path: _Path, /) -> None: ...
def load(
    path: _Path,
    params: _Path | None,
    shapes: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
    /,
) -> Model: ...
def model_from_bytes(stored: bytes, /) -> Model: ...
def compile(model: Model, threads: int, /) -> Session: ...
def compile_and_empty(model: Model, threads: int, /) -> Session: ...

# Graphs

@final
class GraphBuilder:
    def __init__(self) -> None: ...
    def input(self, name: str, dtype: DTypeLike | None, shape: Sequence[int] | None) -> int: ...
    def parameter(self, name: str, value: ArrayLike, /) -> int: ...
    def call(
        self, op: str, name: str, inputs: Sequence[_Edge], attrs: Mapping[str, str], /
    ) -> int: ...
    def finish(self, outputs: Sequence[tuple[str, _Edge]], /) -> Model: ...

def operator_names() -> list[str]: ...
def has_operator(name: str, /) -> bool: ...
def describe_operator(name: str, /) -> tuple[str, list[str], dict[str, str]]: ...
def signature(
    op: str, name: str, attrs: Mapping[str, str], /
) -> tuple[list[str], list[str], list[str]]: ...

# Data

@final
class PictureSize:
    def __init__(self, height: int, width: int, /) -> None: ...

@final
class PictureOptions:
    resize_shorter: int | None
    resize: PictureSize | None
    crop: PictureSize | None
    letterbox: PictureSize | None
    mean: list[float]
    std: list[float]
    bgr: bool

@final
class DataOptions:
    pictures: PictureOptions
    batch_size: int
    limit: int | None
    def __init__(self) -> None: ...

@final
class DataSource:
    def with_labels(
        self, labels: ArrayLike, may_end_early: bool, model: Model, /
    ) -> DataSource: ...

def as_array(value: object, /) -> NDArray[Any]: ...
def preset(name: str, /) -> PictureOptions: ...
def open_path(
    path: _Path, model: Model, options: DataOptions, labels: _Path | None, /
) -> DataSource: ...
def open_iterator(batches: Iterator[tuple[str, Mapping[str, object]]], /) -> DataSource: ...

# Calibration

_Ranges: TypeAlias = dict[str, tuple[float, float]]
_Missed: TypeAlias = tuple[str, float | None, float | None]
_Comparison: TypeAlias = tuple[
    int,
    list[_ErrorRow],
    float | None,
    float | None,
    list[str],
    _SpeedRow,
    str,
    list[str],
    list[str],
]
_Shard: TypeAlias = tuple[list[str], list[float]]

class Calibration:
    def save(self, path: _Path, /) -> None: ...
    def merged_with(self, other: Calibration, /) -> Calibration: ...
    def samples(self) -> int: ...

class QuantizeOptions:
    statistics: Calibration | None
    enable: list[str]
    disable: list[str]
    ranges: _Ranges
    def set_goal(
        self,
        min_sqnr_db: float | None,
        drop: Callable[[Model], float] | None,
        max_drop: float,
        max_seconds: float,
        max_trials: int,
    ) -> None: ...

def load_calibration(path: _Path, /) -> Calibration: ...
def gather(model: Model, data: DataSource, threads: int, /) -> Calibration: ...
def quantize_options(
    method: str,
    mode: str,
    target: str,
    exclude: Sequence[str],
    exclude_ops: Sequence[str],
    threads: int,
    kinds: dict[str, str],
    /,
) -> QuantizeOptions: ...
def quantize_model(
    model: Model,
    data: DataSource | None,
    options: QuantizeOptions,
    report: _Path | None,
    output: _Path | None,
) -> tuple[Model, list[str], str, _Ranges, _Missed | None, _Comparison, str, str]: ...

@final
class Recipe:
    def model(self) -> Model: ...
    def nodes(self) -> dict[str, tuple[str, str]]: ...
    def ranges(self) -> _Ranges: ...
    def warnings(self) -> list[str]: ...

def choose_recipe(model: Model, data: DataSource | None, options: QuantizeOptions) -> Recipe: ...
def quantize_graph(recipe: Recipe, schemes: dict[str, str], ranges: _Ranges, /) -> Model: ...
def set_calibration_table(model: Model, table: _Ranges, /) -> Model: ...
def list_nodes(
    model: Model, /
) -> list[tuple[str, str, list[str], list[str], str, tuple[float, float] | None]]: ...
def load_ranges(path: _Path, /) -> _Ranges: ...
def check_calibration_path(path: _Path, /) -> None: ...
def save_ranges(ranges: _Ranges, path: _Path, /) -> None: ...
def compare(
    reference: Model,
    model: Model,
    data: DataSource,
    threads: int,
    report: _Path | None,
    kinds: dict[str, str],
) -> _Comparison: ...
def batch_axes(model: Model, /) -> dict[str, int]: ...
def compare_shard(
    reference: Model, model: Model, data: DataSource, threads: int, kinds: dict[str, str], /
) -> _Shard: ...
def merge_comparisons(shards: Sequence[_Shard], /) -> _Comparison: ...

# Eager functions

@final
class QTensor:
    def __init__(self, codes: ArrayLike, scale: _Scale, zero_point: _ZeroPoint) -> None: ...
    @property
    def codes(self) -> NDArray[np.integer[Any]]: ...
    @property
    def scale(self) -> float: ...
    @property
    def zero_point(self) -> int: ...

def set_threads(threads: int) -> None: ...
def quantize(x: ArrayLike, scale: _Scale, zero_point: _ZeroPoint, dtype: DTypeLike) -> QTensor: ...
def dequantize(a: QTensor) -> _Floats: ...
def dequantize_linear(
    codes: ArrayLike, scale: _Scale, zero_point: _ZeroPoint = 0, dtype: DTypeLike = "float32"
) -> _Floats: ...
def softmax(a: QTensor, axis: int, scale: _Scale, zero_point: _ZeroPoint) -> QTensor: ...
@overload
def relu(a: QTensor, *, inplace: bool = False, out: QTensor | None = None) -> QTensor: ...
@overload
def relu(a: _Floats, *, inplace: bool = False, out: _Floats | None = None) -> _Floats: ...
@overload
def add(
    a: QTensor, b: QTensor, scale: _Scale, zero_point: _ZeroPoint, *, out: None = None
) -> QTensor: ...
@overload
def add(
    a: QTensor, b: QTensor, scale: None = None, zero_point: None = None, *, out: QTensor
) -> QTensor: ...
@overload
def add_relu(
    a: QTensor, b: QTensor, scale: _Scale, zero_point: _ZeroPoint, *, out: None = None
) -> QTensor: ...
@overload
def add_relu(
    a: QTensor, b: QTensor, scale: None = None, zero_point: None = None, *, out: QTensor
) -> QTensor: ...
@overload
def mul(
    a: QTensor, b: QTensor, scale: _Scale, zero_point: _ZeroPoint, *, out: None = None
) -> QTensor: ...
@overload
def mul(
    a: QTensor, b: QTensor, scale: None = None, zero_point: None = None, *, out: QTensor
) -> QTensor: ...
@overload
def add_scalar(a: QTensor, b: ArrayLike, *, out: QTensor | None = None) -> QTensor: ...
@overload
def add_scalar(a: ArrayLike, b: QTensor, *, out: QTensor | None = None) -> QTensor: ...
@overload
def add_scalar_relu(a: QTensor, b: ArrayLike, *, out: QTensor | None = None) -> QTensor: ...
@overload
def add_scalar_relu(a: ArrayLike, b: QTensor, *, out: QTensor | None = None) -> QTensor: ...
