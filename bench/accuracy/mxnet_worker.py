"""MXNet's share, as a program of its own: MXNet needs an older NumPy than the other peers."""

import argparse
from pathlib import Path

import numpy as np

from accuracy.cases import CASES, Case
from accuracy.samples import Feed
from accuracy.store import joined
from harness.checkpoint import Checkpoint
from harness.mxnet_int8 import quantize_with_mxnet
from harness.resnet import resnet_file


def load_model(case: Case) -> Checkpoint:
    model = Checkpoint.load(
        *([resnet_file(case.resnet_depth)] if case.resnet_depth else case.files())
    )
    symbol = model.symbol.get_internals()[case.output] if case.output else model.symbol
    # MobileNet's file holds whole numbers as int8, which its authors read as float32.
    return Checkpoint(symbol, {name: x.astype("float32") for name, x in model.params.items()})


def load_feed(path: Path) -> Feed:
    with np.load(path) as arrays:
        return dict(arrays) if len(arrays) > 1 else {"data": arrays[arrays.files[0]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("method", help="float, or as in 'naive, tensor-wise'")
    for name in ("calibration", "evaluation", "outputs"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()

    model = load_model(CASES[args.case])
    if args.method != "float":
        model = quantize_with_mxnet(model, load_feed(args.calibration), *args.method.split(", "))
    samples = load_feed(args.evaluation)
    rows = zip(*samples.values(), strict=True)
    feeds = [{name: x[None] for name, x in zip(samples, row, strict=True)} for row in rows]
    executor = model.bind(feeds[0])
    runs = ([x.asnumpy() for x in executor.forward(is_train=False, **feed)] for feed in feeds)
    np.savez(args.outputs, *joined(runs))


if __name__ == "__main__":
    main()
