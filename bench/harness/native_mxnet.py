"""MXNet with the best kernels that this CPU has, whatever this process has limited it to.

Its int8 sums saturate on AVX2 and not with VNNI, so that decides how close to float it comes.
"""

import multiprocessing
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from harness.array import Array
from harness.checkpoint import Checkpoint


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _run(symbol_file: Path, feed: Mapping[str, Array]) -> list[Array]:
    return Checkpoint.load(symbol_file).run(feed)


def _predict(symbol_file: Path, samples: Array) -> Array:
    return Checkpoint.load(symbol_file).predict(samples)


def run(symbol_file: Path, feed: Mapping[str, Array]) -> list[Array]:
    return _worker().submit(_run, symbol_file, feed).result()


def predict(symbol_file: Path, samples: Array) -> Array:
    return _worker().submit(_predict, symbol_file, samples).result()
