"""ResNet-50 in stock MXNet: through requant's plugin, and by MXNet's own int8.

All take turns in this one process, on as many threads as OMP_NUM_THREADS says.
"""

import os
import statistics
import tempfile
from pathlib import Path

import mxnet as mx
import numpy as np

import requant
from harness.checkpoint import Checkpoint
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.metrics import sqnr_db
from harness.models import MODELS
from harness.mxnet_int8 import quantize_with_mxnet
from speed.folder import Feed, Run
from speed.worker import turn

CALIBRATION = 8
ROUNDS = 15
RUNS = 5


def in_mxnet(model: Checkpoint, feed: Feed) -> Run:
    executor = model.bind(feed, fuse=True)
    return lambda: np.asarray(executor.forward(is_train=False)[0].asnumpy())


def main() -> None:
    threads = int(os.environ["OMP_NUM_THREADS"])
    resnet = MODELS["resnet50"]
    checkpoint, model = resnet.checkpoint(), requant.load(resnet.files()[0])
    samples = resnet.samples("calibration", CALIBRATION).data
    feed = {"data": resnet.samples("evaluation", 1).data}

    seen = requant.calibrate(model, samples)
    alone = requant.Session(requant.quantize(model, statistics=seen), threads=threads)
    mx.library.load(requant.mxnet.library_path(), verbose=False)
    args, aux = checkpoint.arguments(), checkpoint.states()
    with tempfile.TemporaryDirectory() as folder:
        seen.save(file := Path(folder, "statistics.npz"))
        fast = checkpoint.symbol.optimize_for(
            "requant", args, aux, calibration=file, threads=threads
        )
    runs: dict[str, Run] = {
        "the plugin": in_mxnet(Checkpoint(fast, args | aux), feed),
        "requant alone": lambda: next(iter(alone.run(feed).values())),
        "MXNet int8": in_mxnet(quantize_with_mxnet(checkpoint, samples, "naive"), feed),
    }
    np.testing.assert_array_equal(runs["the plugin"](), runs["requant alone"]())

    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            # The first run finds the caches full of another's data, and its threads still spinning.
            times[name].append(statistics.median(turn(run, 0, 1 + RUNS)[1:]))

    print(
        f"{describe_cpu()}, {threads} thread(s). The plugin's outputs are requant's, bit for bit."
    )
    print_header("", "ms", "time over the plugin's (quartiles)", "SQNR, dB")
    [expected] = checkpoint.run(feed)
    for name, run in runs.items():
        low, middle, high = np.percentile(np.divide(times[name], times["the plugin"]), [25, 50, 75])
        ratio = f"{middle:.2f} ({low:.2f} to {high:.2f})"
        print_row(
            [
                name,
                f"{statistics.median(times[name]):.1f}",
                ratio,
                f"{sqnr_db(expected, run()):.1f}",
            ]
        )


if __name__ == "__main__":
    main()
