"""Times one model in MXNet, and prints JSON with the keys of `requant bench --json`.

It is a program of its own so that its peak memory holds nothing but loading and running.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np

from harness.checkpoint import Checkpoint
from harness.machine import peak_memory_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shape", required=True, help="as in data=1,3,224,224")
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--warmup", type=int, required=True)
    args = parser.parse_args()
    import_memory_mb = peak_memory_mb()

    name, extents = args.shape.split("=")
    shape = [int(extent) for extent in extents.split(",")]
    data = np.random.default_rng(0).standard_normal(shape, np.float32)
    executor = Checkpoint.load(args.model).bind({name: data}, fuse=True)

    times_ms = []
    for _ in range(args.warmup + args.runs):
        start = time.perf_counter()
        for output in executor.forward(is_train=False):
            output.wait_to_read()
        times_ms.append(1000 * (time.perf_counter() - start))

    report = {
        "median_ms": statistics.median(times_ms[args.warmup :]),
        "peak_memory_mb": peak_memory_mb(),
        "import_memory_mb": import_memory_mb,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
