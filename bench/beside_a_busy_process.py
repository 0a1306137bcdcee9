"""What a busy neighbour costs: an int8 model on the default threads and on one, with and without.

Each round times 200 runs of each kind in turn. The figures are the medians over the rounds.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import datasets
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.program import Program
from speed.models import mobilenet_v2


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    requant = Program()
    print(f"MobileNetV2 on {len(os.sched_getaffinity(0))} cores of {describe_cpu()}\n")
    print_header("machine", "threads", "median, ms", "longest, ms")
    with tempfile.TemporaryDirectory() as folder:
        samples, model = Path(folder, "samples.npy"), Path(folder, "int8-symbol.json")
        np.save(samples, datasets.imagenet("calibration", 16).data)
        requant("quantize", *mobilenet_v2(), "--calib", samples, "--allow-damage", "-o", model)
        for machine in ("idle", "busy"):
            with busy_process() if machine == "busy" else contextlib.nullcontext():
                reports = [
                    [requant.json("bench", model, "--runs", 200, "--threads", n) for n in (1, 0)]
                    for _ in range(rounds)
                ]
            for kind in zip(*reports, strict=True):
                times = [statistics.median(x[key] for x in kind) for key in ("median_ms", "max_ms")]
                print_row([machine, kind[0]["threads"], *(f"{time:.1f}" for time in times)])


if __name__ == "__main__":
    main()
