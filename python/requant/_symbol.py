"""Symbols: the nodes of a graph that is being written, in MXNet's style."""

from __future__ import annotations

import itertools
import numbers
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from requant import _core
from requant._arguments import OpenShape, to_extents
from requant._core import Error


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: list[int] | None = None
    dtype: np.dtype[Any] | None = None
    is_implied: bool = False
    """Whether it stands for an input that a call left out."""


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    op: str
    attrs: dict[str, str]
    inputs: list[Symbol] = field(repr=False)
    outputs: list[str]


@final
class Symbol:
    """A variable, or the outputs of a call. Index it, by number or name, to get one of several."""

    __slots__ = ("_indices", "_node")
    # Makes NumPy's numbers defer to the reflected operators below.
    __array_ufunc__ = None

    def __init__(self, node: Variable | Call, indices: Sequence[int], /) -> None:
        self._node = node
        self._indices = indices

    @property
    def name(self) -> str:
        return self._node.name

    def __repr__(self) -> str:
        return f"<Symbol {self.name}>"

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Symbol]:
        return (Symbol(self._node, [index]) for index in self._indices)

    def __getitem__(self, output: int | str) -> Symbol:
        if isinstance(output, str):
            names = self._node.outputs if isinstance(self._node, Call) else [self.name]
            indices = {names[index]: index for index in self._indices}
            if output not in indices:
                raise KeyError(f"'{self.name}' has no output '{output}', only {list(indices)}")
            return Symbol(self._node, [indices[output]])
        if not -len(self) <= output < len(self):
            raise IndexError(f"'{self.name}' has no output {output}: it has {len(self)}")
        return Symbol(self._node, [self._indices[output]])

    def __neg__(self) -> Symbol:
        return call("negative", [self], {})

    def __add__(self, other: Symbol | float) -> Symbol:
        return self._combine(other, "broadcast_add", "_plus_scalar")

    def __sub__(self, other: Symbol | float) -> Symbol:
        return self._combine(other, "broadcast_sub", "_minus_scalar")

    def __mul__(self, other: Symbol | float) -> Symbol:
        return self._combine(other, "broadcast_mul", "_mul_scalar")

    def __truediv__(self, other: Symbol | float) -> Symbol:
        return self._combine(other, "broadcast_div", "_div_scalar")

    def __radd__(self, other: float) -> Symbol:
        return self._with_scalar(other, "_plus_scalar")

    def __rsub__(self, other: float) -> Symbol:
        return self._with_scalar(other, "_rminus_scalar")

    def __rmul__(self, other: float) -> Symbol:
        return self._with_scalar(other, "_mul_scalar")

    def __rtruediv__(self, other: float) -> Symbol:
        return self._with_scalar(other, "_rdiv_scalar")

    def _combine(self, other: Symbol | float, op: str, scalar_op: str) -> Symbol:
        if isinstance(other, Symbol):
            return call(op, [self, other], {})
        return self._with_scalar(other, scalar_op)

    def _with_scalar(self, scalar: object, op: str) -> Symbol:
        if not isinstance(scalar, numbers.Real):
            raise TypeError(_not_a_symbol("the other operand", scalar))
        return call(op, [self], {"scalar": float(scalar)})


def var(name: str, shape: OpenShape | None = None, dtype: DTypeLike | None = None) -> Symbol:
    """An input or a parameter. An extent of None is left open."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"a variable's name must be a string that is not empty, not {name!r}")
    extents = None if shape is None else to_extents(shape, name)
    return Symbol(Variable(name, extents, None if dtype is None else np.dtype(dtype)), [0])


_calls_so_far: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)


def call(
    op: str, positional: Sequence[object], keywords: Mapping[str, object], name: str | None = None
) -> Symbol:
    """Among `keywords`, symbols are inputs and the rest attributes. None counts as left out."""
    stem = op.lower().lstrip("_")
    name = name or f"{stem}{next(_calls_so_far[stem])}"
    _, usual_inputs, known_attrs = _core.describe_operator(op)
    given = {key: value for key, value in keywords.items() if value is not None}
    named = {k: v for k, v in given.items() if isinstance(v, Symbol) or k in usual_inputs}
    attrs = {key: _attribute_text(value) for key, value in given.items() if key not in named}
    # The library lets these pass, as MXNet's files need. Here they would hide a typing error.
    if attrs and not known_attrs:
        raise Error(f"node '{name}' ({op}): it takes no attributes, but was given {list(attrs)}")
    if "num_args" in known_attrs:
        attrs.setdefault("num_args", str(len(positional) + len(named)))

    slots, training_slots, outputs = _core.signature(op, name, attrs)
    bound = _bind(f"node '{name}' ({op})", slots + training_slots, positional, named)
    inputs = [
        bound[slot] if slot in bound else Symbol(Variable(f"{name}_{slot}", is_implied=True), [0])
        for slot in slots
    ]
    return Symbol(Call(name, op, attrs, inputs, outputs), range(len(outputs)))


def _bind(
    node: str, slots: list[str], positional: Sequence[object], named: Mapping[str, object]
) -> dict[str, Symbol]:
    if len(positional) > len(slots):
        raise Error(f"{node}: it was given {len(positional)} inputs, but takes {slots}")
    given = {slot: v for slot, v in zip(slots, positional, strict=False) if v is not None}
    for slot, value in named.items():
        if slot not in slots:
            raise Error(f"{node}: it has no input '{slot}'. With these attributes it takes {slots}")
        if slot in given:
            raise Error(f"{node}: the input '{slot}' is given both by position and by name")
        given[slot] = value
    return {slot: single(value, f"{node}: the input '{slot}'") for slot, value in given.items()}


def single(value: object, role: str) -> Symbol:
    """`value`, if it is a symbol with one output."""
    if not isinstance(value, Symbol):
        raise TypeError(_not_a_symbol(role, value))
    if len(value) != 1:
        raise Error(
            f"{role} is '{value.name}', which has {len(value)} outputs. Choose one, as in x[0], "
            "or pass them all, as in *x"
        )
    return value


def _not_a_symbol(role: str, value: object) -> str:
    return (
        f"{role} must be a Symbol, not {type(value).__name__}. For an array, make a variable "
        "with sym.var, and give the array in the params of Model.from_symbols"
    )


def _attribute_text(value: object) -> str:
    """As MXNet writes it into a symbol file."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_attribute_text, value))})"
    if isinstance(value, np.dtype | type):
        return str(np.dtype(value))
    return str(value)
