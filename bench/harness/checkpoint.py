"""A model in stock MXNet's hands: read, written and run by MXNet alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mxnet as mx
import numpy as np

from harness.array import Array


def params_beside(symbol_file: Path) -> Path:
    """x-0000.params for x-symbol.json."""
    return symbol_file.with_name(symbol_file.name.removesuffix("-symbol.json") + "-0000.params")


def exact_ndarray(array: Array) -> Any:
    """MXNet's own conversion would make every type float32."""
    return mx.nd.array(array, dtype=array.dtype)


@dataclass(frozen=True)
class Checkpoint:
    symbol: Any
    params: Mapping[str, Any]  # by variable name, arguments and auxiliary states alike

    @classmethod
    def load(cls, symbol_file: Path, params_file: Path | None = None) -> "Checkpoint":
        # A file without arrays loads as a list.
        stored = mx.nd.load(str(params_file or params_beside(symbol_file))) or {}
        params = {
            name.removeprefix("arg:").removeprefix("aux:"): array for name, array in stored.items()
        }
        return cls(mx.sym.load(str(symbol_file)), params)

    def save(self, symbol_file: Path) -> Path:
        self.symbol.save(str(symbol_file))
        self.save_params(params_beside(symbol_file))
        return symbol_file

    def save_params(self, params_file: Path) -> None:
        stored = {f"arg:{name}": array for name, array in self.arguments().items()}
        stored |= {f"aux:{name}": array for name, array in self.states().items()}
        mx.nd.save(str(params_file), stored)

    def arguments(self) -> dict[str, Any]:
        names = self.symbol.list_arguments()
        return {name: self.params[name] for name in names if name in self.params}

    def states(self) -> dict[str, Any]:
        return {name: self.params[name] for name in self.symbol.list_auxiliary_states()}

    def bind(self, feed: Mapping[str, Array], fuse: bool = False) -> Any:
        """An executor for inference, with the parameters and `feed` already in it.

        MXNet fuses by default, but that is only fit for timing: it gets CIFAR ResNet-20 v2 wrong.
        """
        arrays = self.arguments() | {name: exact_ndarray(array) for name, array in feed.items()}
        unfed = [name for name in self.symbol.list_arguments() if name not in arrays]
        if unfed:
            # Training labels: never read, but they must be bound.
            shapes = self.symbol.infer_shape(**{name: x.shape for name, x in feed.items()})[0]
            by_name = dict(zip(self.symbol.list_arguments(), shapes, strict=True))
            arrays |= {name: mx.nd.zeros(by_name[name]) for name in unfed}
        with patch.dict(os.environ, MXNET_SUBGRAPH_BACKEND="MKLDNN" if fuse else "NONE"):
            return self.symbol.bind(mx.cpu(), arrays, aux_states=self.states(), grad_req="null")

    def run(self, feed: Mapping[str, Array]) -> list[Array]:
        return [output.asnumpy() for output in self.bind(feed).forward(is_train=False)]

    def predict(self, samples: Array, batch_size: int = 16) -> Array:
        """The one output of a classifier, computed a batch at a time to bound the memory."""
        executors = {}
        scores = []
        for start in range(0, len(samples), batch_size):
            batch = samples[start : start + batch_size]
            if len(batch) not in executors:
                executors[len(batch)] = self.bind({"data": batch})
            scores.append(executors[len(batch)].forward(is_train=False, data=batch)[0].asnumpy())
        return np.concatenate(scores)
