"""A type that both environments share: the one with MXNet, and the one without."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
