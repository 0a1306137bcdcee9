"""Keeps what the peers have computed, so that a second run costs only requant's share."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from accuracy.samples import Feed
from harness.array import Array
from harness.locations import made_once, model_cache


def digest(parts: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()[:20]


def digest_of_feeds(feeds: list[Feed]) -> str:
    return digest(feed[name].tobytes() for feed in feeds for name in sorted(feed))


def stored(name: str, key: Sequence[str], make: Callable[[Path], object]) -> Path:
    """The file that `make` writes, or wrote in an earlier run with the same name and key."""
    path = model_cache().parent / "accuracy" / f"{digest([repr(key).encode()])}-{name}"
    return made_once(path, make)


def joined(runs: Iterable[Sequence[Array]]) -> list[Array]:
    """One matrix for each output, with the rows of all runs. Their lengths may differ."""
    return [
        np.concatenate([array.reshape(-1, array.shape[-1]) for array in output])
        for output in zip(*runs, strict=True)
    ]


def load_outputs(path: Path) -> list[Array]:
    with np.load(path) as arrays:
        return list(arrays.values())
