"""Speed of the eager add, mul and softmax beside PyTorch's, in cache and out of it.

requant and each of PyTorch's quantized engines take turns on the same codes, so that a change in
the machine's load reaches them all. Every call allocates its result, and is timed from Python.
Run it on an idle machine: with more busy threads than cores, either side can lose milliseconds a
call. A time is marked as disturbed if it is over twice that of its best round.
"""

import argparse
import math
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

import requant
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row

SECONDS_A_ROUND = 0.02
# Long enough for one side's idle threads to stop spinning before the other's start.
SECONDS_BETWEEN_ROUNDS = 0.01

Call = Callable[[], object]
Encoding = tuple[float, int]

INPUT_ENCODINGS = ((0.05, 120), (0.03, 131))
# For softmax, this is the one encoding that QNNPACK has a fast kernel for.
OUTPUT_ENCODINGS = {"add": (0.07, 125), "mul": (0.1, 128), "softmax": (1 / 256, 0)}


@dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]
    in_cache: bool
    axis: int = -1

    @property
    def title(self) -> str:
        return f"softmax, axis {self.axis}" if self.op == "softmax" else self.op


CASES = (
    *(Case(op, (1, 64, 28, 28), in_cache=True) for op in ("add", "mul")),
    *(Case(op, (1, 256, 56, 56), in_cache=True) for op in ("add", "mul")),
    Case("softmax", (64, 1000), in_cache=True),
    Case("softmax", (1, 12, 128, 128), in_cache=True),
    Case("softmax", (4096, 10), in_cache=True),
    Case("softmax", (1, 21, 64, 64), in_cache=True, axis=1),
    *(Case(op, (80, 256, 56, 56), in_cache=False) for op in ("add", "mul")),
    Case("softmax", (20, 12, 512, 512), in_cache=False),
)


def torch_tensor(codes: NDArray[np.uint8], encoding: Encoding) -> torch.Tensor:
    return torch._make_per_tensor_quantized_tensor(torch.from_numpy(codes), *encoding)


def make_calls(case: Case) -> tuple[Call, Call]:
    """requant's and PyTorch's, checked to give the same codes but for rounding."""
    random = np.random.default_rng(0)
    encodings = INPUT_ENCODINGS[: 1 if case.op == "softmax" else 2]
    inputs = [(random.integers(0, 256, case.shape, np.uint8), each) for each in encodings]
    axis = (case.axis,) if case.op == "softmax" else ()
    rest = (*axis, *OUTPUT_ENCODINGS[case.op])
    ours = partial(
        getattr(requant.ops, case.op), *(requant.QTensor(q, *each) for q, each in inputs), *rest
    )
    theirs = partial(
        getattr(torch.ops.quantized, case.op), *(torch_tensor(*each) for each in inputs), *rest
    )
    if np.abs(ours().codes.astype(np.int16) - theirs().int_repr().numpy()).max() > 1:
        raise SystemExit(f"{case}: the two results differ by more than one code")
    return ours, theirs


def time_round(call: Call) -> float:
    """The median seconds of the calls that fit into a round, after one to warm up."""
    time.sleep(SECONDS_BETWEEN_ROUNDS)
    call()
    seconds: list[float] = []
    end = time.perf_counter() + SECONDS_A_ROUND
    while (start := time.perf_counter()) < end:
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def measure(case: Case, engines: list[str], rounds: int) -> dict[str, list[float]]:
    """The seconds in each round, of requant and of each engine."""
    ours, theirs = make_calls(case)
    seconds: dict[str, list[float]] = {name: [] for name in ("requant", *engines)}
    for _ in range(rounds):
        seconds["requant"].append(time_round(ours))
        for engine in engines:
            torch.backends.quantized.engine = engine
            seconds[engine].append(time_round(theirs))
    return seconds


def describe_time(rounds: list[float]) -> str:
    median = statistics.median(rounds)
    return f"{median * 1e6:.1f}" + (" (disturbed)" if median > 2 * min(rounds) else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="on both sides")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--ops", nargs="+", choices=OUTPUT_ENCODINGS, default=OUTPUT_ENCODINGS)
    parser.add_argument("--in-cache-only", action="store_true")
    args = parser.parse_args()
    if args.threads < 1 or args.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")

    warnings.filterwarnings("ignore", message=".*deprecated")
    torch.set_num_threads(args.threads)
    requant.ops.set_threads(args.threads)
    engines = [name for name in torch.backends.quantized.supported_engines if name != "none"]

    print(f"{describe_cpu()}, {args.threads} thread(s), PyTorch {torch.__version__}.")
    print(f"uint8; microseconds a call, the median of {args.rounds} alternating rounds.\n")
    print_header("function", "shape", "MB an array", "requant", *engines, "fastest / requant")
    for case in CASES:
        if case.op not in args.ops or (args.in_cache_only and not case.in_cache):
            continue
        seconds = measure(case, engines, args.rounds)
        fastest = min(statistics.median(seconds[engine]) for engine in engines)
        ratio = fastest / statistics.median(seconds["requant"])
        shape = "x".join(map(str, case.shape))
        times = map(describe_time, seconds.values())
        print_row((case.title, shape, f"{math.prod(case.shape) / 1e6:.2f}", *times, f"{ratio:.2f}"))


if __name__ == "__main__":
    main()
