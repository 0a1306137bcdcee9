"""Running a model."""

from collections.abc import Mapping, Sequence
from typing import Any, final

from numpy.typing import NDArray

from requant import _core
from requant._arguments import Feed, FilePath, OpenShape, by_name
from requant._model import Model, input_names, load, native_of


@final
class Session:
    """A compiled model. Any number of threads may call `run` at once.

    With `threads=0` it takes REQUANT_THREADS, or else as many as the machine grants.
    """

    __slots__ = ("_inputs", "_native")

    def __init__(self, model: Model, *, threads: int = 0) -> None:
        self._inputs = input_names(model)
        self._native = _core.compile(native_of(model), threads)

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        params: FilePath | None = None,
        shapes: Mapping[str, OpenShape] | None = None,
        outputs: str | Sequence[str] = (),
        threads: int = 0,
    ) -> "Session":
        """As `Session(requant.load(...))`, in half the memory: no Model holds on to the weights."""
        model = load(path, params=params, shapes=shapes, outputs=outputs)
        session = cls.__new__(cls)
        session._inputs = input_names(model)
        session._native = _core.compile_and_empty(native_of(model), threads)
        return session

    @property
    def threads(self) -> int:
        return self._native.threads

    def run(self, inputs: Feed) -> dict[str, NDArray[Any]]:
        """Takes arrays by name, or the only input's. Gives the outputs in the model's order."""
        return self._native.run(by_name(inputs, self._inputs))
