"""Writes a graph in MXNet's style, for `Model.from_symbols`.

Each registered operator is a function here: `sym.Convolution(data, kernel=(3, 3), num_filter=8)`.
"""

from requant import _operators
from requant._operators import contrib
from requant._symbol import Symbol, var

__all__ = ["Symbol", "contrib", "var"]


def __getattr__(name: str) -> _operators.Operator:
    operator: _operators.Operator = getattr(_operators.every_operator, name)
    return operator


def __dir__() -> list[str]:
    return [*__all__, *dir(_operators.every_operator)]
