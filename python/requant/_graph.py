"""Turns symbols and arrays into the library's graph."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from requant import _core
from requant._arguments import OPEN
from requant._core import Error
from requant._symbol import Call, Symbol, Variable, single

Outputs: TypeAlias = Symbol | Iterable[Symbol] | Mapping[str, Symbol]


def build_graph(outputs: Outputs, params: Mapping[str, ArrayLike]) -> _core.Model:
    heads = _name_outputs(outputs)
    nodes = list(_inputs_first([symbol for _, symbol in heads]))
    variables = _merge_variables(node for node in nodes if isinstance(node, Variable))
    missing = [v.name for v in variables if v.is_implied and v.name not in params]
    if missing:
        raise Error(
            f"params has no array for {missing}. Add them, or pass sym.var(name) to the operator "
            "to make one an input"
        )

    builder = _core.GraphBuilder()
    variable_ids = {v.name: _add_variable(builder, v, params) for v in variables}
    call_ids: dict[Call, int] = {}

    def edge(symbol: Symbol) -> tuple[int, int]:
        node = symbol._node
        node_id = call_ids[node] if isinstance(node, Call) else variable_ids[node.name]
        return node_id, symbol._indices[0]

    for node in nodes:
        if isinstance(node, Call):
            call_ids[node] = builder.call(node.op, node.name, [*map(edge, node.inputs)], node.attrs)
    model = builder.finish([(name, edge(symbol)) for name, symbol in heads])
    model.outputs()  # Infers shapes, so that a misfit is reported now and not at the first run.
    return model


def _name_outputs(outputs: Outputs) -> list[tuple[str, Symbol]]:
    """The library gives MXNet's name to an output whose name is empty."""
    if isinstance(outputs, Mapping):
        return [(name, single(value, f"the output '{name}'")) for name, value in outputs.items()]
    return [
        ("", single(output, "an output"))
        for group in outputs
        for output in (group if isinstance(group, Symbol) else [group])
    ]


def _inputs_first(heads: list[Symbol]) -> Iterator[Variable | Call]:
    """Each node once. A deep network would exceed Python's limit on recursion."""
    seen = set()
    stack = [(head._node, False) for head in reversed(heads)]
    while stack:
        node, has_inputs_done = stack.pop()
        if has_inputs_done:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if isinstance(node, Call):
                stack.extend((symbol._node, False) for symbol in reversed(node.inputs))


def _merge_variables(variables: Iterable[Variable]) -> list[Variable]:
    """Variables of one name are one variable, as in a file."""
    merged: dict[str, Variable] = {}
    for new in variables:
        old = merged.get(new.name, new)
        merged[new.name] = Variable(
            new.name,
            _agreed(new.name, old.shape, new.shape),
            _agreed(new.name, old.dtype, new.dtype),
            old.is_implied and new.is_implied,
        )
    return list(merged.values())


def _agreed(name: str, first: Any, second: Any) -> Any:
    if first is not None and second is not None and first != second:
        raise Error(f"'{name}' is declared as both {first} and {second}. Rename one of the two")
    return second if first is None else first


def _add_variable(
    builder: _core.GraphBuilder, variable: Variable, params: Mapping[str, ArrayLike]
) -> int:
    if variable.name in params:
        return builder.parameter(variable.name, _fitted(variable, params[variable.name]))
    dtype = None if variable.dtype is None else _computed_in(variable.dtype)
    return builder.input(variable.name, dtype, variable.shape)


def _fitted(variable: Variable, value: ArrayLike) -> NDArray[Any]:
    array = _core.as_array(value)
    dtype = _computed_in(array.dtype)
    if variable.dtype is not None and _computed_in(variable.dtype) != dtype:
        raise Error(
            f"'{variable.name}' is declared as {variable.dtype}, but its array is {array.dtype}. "
            "Convert the array"
        )
    shape = variable.shape
    if shape is not None and (
        len(shape) != array.ndim
        or any(want not in (OPEN, got) for want, got in zip(shape, array.shape, strict=True))
    ):
        raise Error(
            f"'{variable.name}' is declared with the shape {shape}, but its array has "
            f"{list(array.shape)}. Correct one of the two"
        )
    return array.astype(dtype, copy=False)


def _computed_in(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Models compute in float32, and NumPy's float is float64 by default."""
    return np.dtype(np.float32) if dtype.kind == "f" else dtype
