"""Speed and peak memory of ResNet-50 at batch 1: requant beside MXNet, in float and in int8.

Every measurement is a fresh process, and the four take turns, so that a change in the machine's
load reaches them all. MXNet runs with whichever of its settings a short trial finds fastest.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from harness import datasets
from harness.checkpoint import Checkpoint
from harness.locations import UnavailableError
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.mxnet_int8 import DTYPE, GRANULARITIES, quantize_with_mxnet
from harness.program import Program, ProgramError
from harness.resnet import resnet_file

CALIBRATION_PICTURES = 16
# The naive engine saves handing each operator to another thread.
MXNET_ENGINES = ("ThreadedEnginePerDevice", "NaiveEngine")

Report = dict[str, Any]


def timing_flags(runs: int) -> list[str]:
    return ["--shape", "data=1,3,224,224", "--runs", str(runs), "--warmup", str(max(2, runs // 5))]


class Runner(Protocol):
    def measure(self, threads: int, runs: int) -> Report: ...


@dataclass(frozen=True)
class RequantRunner:
    program: Program
    model: Path

    def measure(self, threads: int, runs: int) -> Report:
        flags = ["--threads", threads, *timing_flags(runs)]
        return self.program.json("bench", self.model, *flags, env={"OMP_NUM_THREADS": str(threads)})


@dataclass(frozen=True)
class MxnetRunner:
    model: Path
    engine: str
    settings: str

    def measure(self, threads: int, runs: int) -> Report:
        script = Path(__file__).with_name("time_mxnet.py")
        result = subprocess.run(
            [sys.executable, str(script), str(self.model), *timing_flags(runs)],
            env={**os.environ, "OMP_NUM_THREADS": str(threads), "MXNET_ENGINE_TYPE": self.engine},
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise ProgramError(f"MXNet failed on {self.model.name}: {result.stderr}")
        report: Report = json.loads(result.stdout)
        return report


def mxnet_int8_runners(model: Path, calibration: Path) -> list[MxnetRunner]:
    checkpoint, samples = Checkpoint.load(model), np.load(calibration)
    runners = []
    for mode in ("smart", "full"):
        for granularity in GRANULARITIES:
            int8 = quantize_with_mxnet(checkpoint, samples, "naive", granularity, mode)
            saved = int8.save(calibration.with_name(f"{mode}-{granularity}-symbol.json"))
            settings = f"{DTYPE}, {mode}, {granularity}"
            runners += [MxnetRunner(saved, engine, settings) for engine in MXNET_ENGINES]
    return runners


def fastest(runners: Sequence[MxnetRunner], threads: int, runs: int) -> MxnetRunner:
    return min(runners, key=lambda runner: runner.measure(threads, runs)["median_ms"])


def print_results(reports: dict[str, list[Report]]) -> None:
    """One row a contender. A ratio is taken within each round, where the load was most alike."""

    def with_spread(values: list[float], digits: int) -> str:
        low, middle, high = min(values), statistics.median(values), max(values)
        return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"

    times = {name: [report["median_ms"] for report in rounds] for name, rounds in reports.items()}
    print_header("", "ms", "time over requant int8's", "peak MiB", "of that, Python and imports")
    for name, rounds in reports.items():
        pairs = zip(times[name], times["requant int8"], strict=True)
        ratios = [theirs / ours for theirs, ours in pairs]
        peak = max(report["peak_memory_mb"] for report in rounds)
        imports = rounds[0].get("import_memory_mb")
        cells = [with_spread(times[name], 1), with_spread(ratios, 2), f"{peak:.0f}"]
        print_row([name, *cells, f"{imports:.0f}" if imports else ""])


def benchmark(folder: Path, thread_counts: list[int], rounds: int, runs: int) -> None:
    program = Program()
    model = resnet_file(50)
    calibration = folder / "calibration.npy"
    np.save(calibration, datasets.imagenet("calibration", CALIBRATION_PICTURES).data)

    print("Quantizing with both tools", file=sys.stderr)
    int8 = folder / "requant-symbol.json"
    program("quantize", model, "--calib", calibration, "-o", int8)
    float_choices = [MxnetRunner(model, engine, "fused") for engine in MXNET_ENGINES]
    int8_choices = mxnet_int8_runners(model, calibration)

    print(f"ResNet-50, batch 1, on {describe_cpu()}.")
    print(f"Median (least to most) of {rounds} rounds, each the median of {runs} runs.")
    for threads in thread_counts:
        print("Trying MXNet's settings", file=sys.stderr)
        peers = {
            "MXNet float": fastest(float_choices, threads, max(1, runs // 2)),
            "MXNet int8": fastest(int8_choices, threads, max(1, runs // 2)),
        }
        runners: dict[str, Runner] = {
            "requant float": RequantRunner(program, model),
            "requant int8": RequantRunner(program, int8),
            **peers,
        }
        reports: dict[str, list[Report]] = {name: [] for name in runners}
        for index in range(rounds):
            print(f"Round {index + 1} of {rounds}", file=sys.stderr)
            for name, runner in runners.items():
                reports[name].append(runner.measure(threads, runs))

        print(
            f"\nThreads: {threads}.", *(f"{n}: {p.settings}, {p.engine}." for n, p in peers.items())
        )
        print()
        print_results(reports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=30, help="timed runs in each round")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch), args.threads, args.rounds, args.runs)
    except (ProgramError, UnavailableError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
