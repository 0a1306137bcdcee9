"""What a new shape costs: one int8 layer on 1 to 200 rows, in random order, beside ONNX Runtime.

Each runtime makes two passes. The first meets every shape for the first time.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import requant
from harness.machine import describe_cpu
from requant import sym

ROUNDS = 9


def two_passes(run: Callable[[dict[str, Any]], object], feeds: list[dict[str, Any]]) -> list[float]:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        for feed in feeds:
            run(feed)
        times.append(1000 * (time.perf_counter() - start))
    return times


def main() -> None:
    rng = np.random.default_rng(0)
    data = rng.standard_normal((200, 256), np.float32)
    feeds = [{"data": data[:rows]} for rows in rng.permutation(range(1, 201))]
    layer = sym.FullyConnected(
        sym.var("data", (None, 256)), num_hidden=256, no_bias=True, name="fc"
    )
    model = requant.Model.from_symbols(
        layer, {"fc_weight": rng.standard_normal((256, 256), np.float32)}
    )
    int8 = requant.quantize(model, [data])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        (path,) = requant.quantize(model, [data], target="onnx").save(Path(folder) / "int8.onnx")
        for _ in range(ROUNDS):
            ours.append(two_passes(requant.Session(int8, threads=1).run, feeds))
            peer = onnxruntime.InferenceSession(path, options)
            theirs.append(two_passes(lambda feed, peer=peer: peer.run(None, feed), feeds))  # type: ignore[misc]

    print(f"{describe_cpu()}, one thread, medians of {ROUNDS} rounds")
    for name, rounds in [("requant", ours), ("ONNX Runtime", theirs)]:
        first, second = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name}: first pass {first:.1f} ms, second {second:.1f} ms, ratio {first / second:.2f}"
        )


if __name__ == "__main__":
    main()
