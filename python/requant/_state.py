"""Models that hand something on from run to run: decoders, and recurrent and streaming models."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, final

from numpy.typing import NDArray

from requant import _core
from requant._arguments import Feed, FilePath, OpenShape, by_name
from requant._model import Model, input_names, load, native_of


def state_pairs(model: Model) -> dict[str, str]:
    """For each input whose name shows it to be a state, the output that goes back into it."""
    return _core.state_pairs(native_of(model))


@final
class StatefulSession:
    """A compiled model that feeds some outputs back as inputs.

    `state` names the output for each such input. By default it is `state_pairs(model)`.
    """

    __slots__ = ("_inputs", "_lock", "_native")

    def __init__(
        self, model: Model, state: Mapping[str, str] | None = None, *, threads: int = 0
    ) -> None:
        self._compile(model, state or {}, threads, empties=False)

    @classmethod
    def load(
        cls,
        path: FilePath,
        state: Mapping[str, str] | None = None,
        *,
        params: FilePath | None = None,
        shapes: Mapping[str, OpenShape] | None = None,
        outputs: str | Sequence[str] = (),
        threads: int = 0,
    ) -> "StatefulSession":
        """As `StatefulSession(requant.load(...))`, in half the memory."""
        session = cls.__new__(cls)
        model = load(path, params=params, shapes=shapes, outputs=outputs)
        session._compile(model, state or {}, threads, empties=True)
        return session

    @property
    def threads(self) -> int:
        return self._native.threads

    @property
    def pairs(self) -> dict[str, str]:
        """The output that goes back into each state input."""
        return self._native.pairs()

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of what the next run will take. It is empty before the first run."""
        with self._lock:
            return self._native.state()

    def run(self, inputs: Feed) -> dict[str, NDArray[Any]]:
        """Takes the inputs that are no state, and gives the outputs that are none.

        A state input that is given replaces the kept one.
        """
        with self._lock:
            return self._native.run(by_name(inputs, self._inputs))

    def reset(self) -> None:
        """The next run starts with empty caches, and with zeros for any other state."""
        with self._lock:
            self._native.reset()

    def copy(self) -> "StatefulSession":
        """A session that shares the compiled model, and goes on from this state by itself."""
        twin = StatefulSession.__new__(StatefulSession)
        twin._inputs = self._inputs
        twin._lock = threading.Lock()
        with self._lock:
            twin._native = self._native.copy()
        return twin

    __copy__ = copy

    def _compile(self, model: Model, state: Mapping[str, str], threads: int, empties: bool) -> None:
        names = input_names(model)
        self._native: _core.StatefulSession = _core.compile_with_state(
            native_of(model), list(state), list(state.values()), threads, empties
        )
        pairs = self.pairs
        self._inputs: list[str] = [name for name in names if name not in pairs]
        self._lock: threading.Lock = threading.Lock()
