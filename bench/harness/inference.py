"""`requant run`, from arrays to arrays."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.array import Array
from harness.program import Program

MAX_BATCH_BYTES = 10_000_000


def run(
    program: Program, *args: object, feed: Mapping[str, Array], env: Mapping[str, str] | None = None
) -> dict[str, Array]:
    """The outputs by name, in the model's order. `args` are the model and any flags."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs = []
        for name, array in feed.items():
            np.save(folder / f"{name}.npy", array)
            inputs += ["--input", f"{name}={folder / name}.npy"]
        program("run", *args, *inputs, "-o", folder / "outputs.npz", env=env)
        with np.load(folder / "outputs.npz") as outputs:
            return dict(outputs)


def predict(
    program: Program, *args: object, samples: Array, env: Mapping[str, str] | None = None
) -> Array:
    """The one output of a classifier, computed a batch at a time to bound the memory."""
    batch_size = max(1, MAX_BATCH_BYTES // samples[0].nbytes)
    scores = []
    for start in range(0, len(samples), batch_size):
        feed = {"data": samples[start : start + batch_size]}
        (output,) = run(program, *args, feed=feed, env=env).values()
        scores.append(output)
    return np.concatenate(scores)
