"""Forms of arguments that several calls share."""

import operator
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypeAlias

import numpy.typing

from requant._errors import invalid_input, invalid_option


class _HasDLPack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


class _MXNetArray(Protocol):
    def asnumpy(self) -> Any: ...


ArrayLike: TypeAlias = numpy.typing.ArrayLike | _HasDLPack | _MXNetArray

FilePath: TypeAlias = str | PathLike[str]
Feed: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
OpenShape: TypeAlias = Sequence[int | None]

OPEN = -1
"""How the library writes an extent that a model leaves to its caller."""


def to_extents(shape: OpenShape, name: str) -> list[int]:
    """An open extent is None, or as in MXNet 0 or -1."""
    extents = [operator.index(extent or OPEN) for extent in shape]
    if any(extent < OPEN for extent in extents):
        raise invalid_option(
            f"the shape {shape} of '{name}' has a negative extent. Leave one open with None"
        )
    return extents


def by_name(feed: Feed, inputs: Sequence[str]) -> dict[str, ArrayLike]:
    """A bare array stands for a model's only input."""
    if isinstance(feed, Mapping):
        return dict(feed)
    if len(inputs) != 1:
        raise invalid_input(
            f"the model's inputs are {list(inputs)}, but it was given one array without a name. "
            "Give a dict with an array for each"
        )
    return {inputs[0]: feed}
