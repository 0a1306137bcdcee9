"""Small graphs on which int8 is apt to lose: the default int8 file beside requant's own float."""

import statistics
import time
import warnings
from typing import Any

import numpy as np

import requant
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from requant import sym

ROUNDS = 60
RANDOM = np.random.default_rng(0)


def convolutions(
    shape: tuple[int, ...], widths: list[int], kernel: int, stride: int = 1, groups: int = 1
) -> tuple[requant.Model, tuple[int, ...]]:
    net, channels, weights = sym.var("data", shape), shape[1], {}
    for index, width in enumerate(widths):
        net = sym.Convolution(
            net if index == 0 else sym.relu(net),
            kernel=(kernel, kernel),
            stride=(stride, stride),
            pad=(kernel // 2, kernel // 2),
            num_filter=width,
            num_group=groups,
            no_bias=True,
            name=f"conv{index}",
        )
        size = (width, channels // groups, kernel, kernel)
        weights[f"conv{index}_weight"] = RANDOM.standard_normal(size, np.float32)
        channels = width
    return requant.Model.from_symbols(net, weights), shape


def dense(rows: int, inputs: int, outputs: int) -> tuple[requant.Model, tuple[int, ...]]:
    data = sym.var("data", (rows, inputs))
    net = sym.FullyConnected(data, num_hidden=outputs, no_bias=True, name="fc")
    weights = {"fc_weight": RANDOM.standard_normal((outputs, inputs), np.float32)}
    return requant.Model.from_symbols(net, weights), (rows, inputs)


def milliseconds(session: requant.Session, feed: dict[str, Any]) -> float:
    start = time.perf_counter()
    session.run(feed)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    cases = {
        "five 3x3 of stride 2, 3 to 16 channels": convolutions((1, 3, 224, 224), [16] * 5, 3, 2),
        "768 to 3072, on 128 rows": dense(128, 768, 3072),
        "depthwise 3x3, 96 channels": convolutions((1, 96, 56, 56), [96], 3, groups=96),
        "depthwise 3x3 of stride 2": convolutions((1, 96, 56, 56), [96], 3, 2, groups=96),
        "depthwise 7x7": convolutions((1, 96, 56, 56), [96], 7, groups=96),
        "1x1, 16 to 16 channels": convolutions((1, 16, 112, 112), [16], 1),
        "1x1, 64 channels to 1": convolutions((1, 64, 112, 112), [1], 1),
        "1x1, 3 to 3 channels": convolutions((1, 3, 224, 224), [3], 1),
        "3x3, 1 to 32 channels": convolutions((1, 1, 112, 112), [32], 3),
        "3x3 in 32 groups of 4": convolutions((1, 128, 56, 56), [128], 3, groups=32),
        "3x3 in 8 groups of 16": convolutions((1, 128, 28, 28), [128], 3, groups=8),
        "8 to 8, on 4096 rows": dense(4096, 8, 8),
    }
    print(f"{describe_cpu()}, one thread, medians of {ROUNDS} runs in turn\n")
    print_header("graph", "float, ms", "int8, ms", "ratio")
    warnings.simplefilter("ignore")
    for name, (model, shape) in cases.items():
        feed = {"data": RANDOM.standard_normal(shape, np.float32)}
        files = (model, requant.quantize(model, [feed]))
        sessions = [requant.Session(file, threads=1) for file in files]
        rounds = [[milliseconds(session, feed) for session in sessions] for _ in range(ROUNDS)]
        in_float, in_int8 = map(statistics.median, zip(*rounds, strict=True))
        print_row([name, f"{in_float:.3f}", f"{in_int8:.3f}", f"{in_float / in_int8:.2f}"])


if __name__ == "__main__":
    main()
