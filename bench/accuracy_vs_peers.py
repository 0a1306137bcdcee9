"""How close int8 comes to float: requant's default beside ONNX Runtime, NNCF and MXNet.

All calibrate on the same samples and are measured on others. The peers' results are kept in
~/.cache/requant/accuracy, so a second run costs only requant's share.
"""

import argparse
import math
import statistics
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import requant
from accuracy.cases import CASES, NOT_TUNED_ON
from accuracy.contest import MXNET_VERSION, PEERS, Contest, Evaluation, PeerError
from harness.array import Array
from harness.locations import UnavailableError
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.metrics import agreement, sqnr_db, top1

PARTS = ("sqnr", "accuracy", "time", "techniques")
TECHNIQUES = (
    "headroom",
    "function-ranges",
    "row-ranges",
    "int16",
    "equalization",
    "smoothquant",
    "repair",
    "gptq",
)
HEADERS = {
    "sqnr": ("SQNR, dB", "requant", *PEERS, "margin"),
    "accuracy": ("top-1", "samples", "float", "requant", "of float", "agrees", *PEERS),
    "time": ("time, ms", "default", "naive", "float", "default over naive", "layers in float"),
    "techniques": ("dB lost without", *TECHNIQUES),
}


@dataclass
class Results:
    rows: dict[str, list[list[str]]] = field(default_factory=lambda: {part: [] for part in PARTS})
    margins: dict[str, float] = field(default_factory=dict)

    def add(self, part: str, *cells: str) -> None:
        self.rows[part].append(list(cells))
        print(f"{part}:", " | ".join(cells), file=sys.stderr)


def mean_sqnr(reference: list[Array], outputs: list[Array]) -> float:
    pairs = zip(reference, outputs, strict=True)
    mean = statistics.fmean(sqnr_db(expected.ravel(), found.ravel()) for expected, found in pairs)
    return -math.inf if math.isnan(mean) else mean


def best_methods(contest: Contest, data: Evaluation) -> dict[str, tuple[float, str]]:
    """The highest SQNR of each peer that can quantize the model, with its method."""
    reference = contest.in_float(data)
    best: dict[str, tuple[float, str]] = {}
    for peer in PEERS:
        for method in contest.methods(peer):
            if outputs := contest.by_peer(peer, method, data):
                result = (mean_sqnr(reference, outputs), method)
                best[peer] = max(result, best.get(peer, result))
    return best


def peer_cells(texts: dict[str, str]) -> list[str]:
    """A dash for a peer that was not run, or cannot read or quantize the model."""
    return [texts.get(peer, "-") for peer in PEERS]


def measure(contest: Contest, args: argparse.Namespace, results: Results) -> None:
    name = contest.case.name
    data = contest.evaluation(args.evaluation)
    best = {} if args.no_peers else best_methods(contest, data)

    if "sqnr" in args.parts:
        ours = mean_sqnr(contest.in_float(data), contest.by_requant(data))
        texts = {peer: f"{sqnr:.1f} ({method})" for peer, (sqnr, method) in best.items()}
        margin = ""
        if best:
            results.margins[name] = ours - max(best.values())[0]
            margin = f"{results.margins[name]:+.1f}"
        results.add("sqnr", name, f"{ours:.1f}", *peer_cells(texts), margin)

    if "techniques" in args.parts:
        wanted = contest.in_float(data)
        whole, *rest = (
            mean_sqnr(wanted, contest.by_requant(data, without)) for without in (None, *TECHNIQUES)
        )
        results.add("techniques", name, *(f"{whole - sqnr:.1f}" for sqnr in rest))

    if "accuracy" in args.parts and contest.case.has_accuracy:
        data = contest.evaluation(args.labelled)
        assert data.labels is not None
        [reference], [scores] = contest.in_float(data), contest.by_requant(data)
        exact, ours = top1(reference, data.labels), top1(scores, data.labels)
        texts = {
            peer: f"{top1(outputs[0], data.labels):.1%}"
            for peer, (_, method) in best.items()
            if (outputs := contest.by_peer(peer, method, data))
        }
        shares = [f"{x:.1%}" for x in (exact, ours, ours / exact, agreement(reference, scores))]
        results.add("accuracy", name, str(len(scores)), *shares, *peer_cells(texts))

    if "time" in args.parts:
        times = contest.milliseconds()
        summary = contest.int8.summary()
        floats, int8s = len(summary.float_layers), len(summary.int8_layers)
        cells = [f"{time:.2f}" for time in (*times, times[0] / times[1])]
        results.add("time", name, *cells, f"{floats} of {floats + int8s}")


def print_tables(args: argparse.Namespace, results: Results) -> None:
    print(f"Calibrated on {args.calibration} samples; SQNR on {args.evaluation} others.")
    print(f"ONNX Runtime {version('onnxruntime')}, NNCF {version('nncf')}, MXNet {MXNET_VERSION}.")
    print(f"{describe_cpu()}.")
    for part, rows in results.rows.items():
        if rows:
            print()
            print_header(*HEADERS[part])
        for row in rows:
            print_row(row)
    for words, names in (("", CASES), (" not tuned on", NOT_TUNED_ON)):
        if margins := [results.margins[name] for name in names if name in results.margins]:
            print(
                f"\nOn {len(margins)} models{words}, the margin to the best peer is "
                f"{statistics.median(margins):+.1f} dB in the median, "
                f"and below zero on {sum(margin < 0 for margin in margins)}."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=PARTS[:-1], help="none: only fill the cache"
    )
    parser.add_argument("--calibration", type=int, default=32, help="samples, up to 200")
    parser.add_argument("--evaluation", type=int, default=32, help="samples for SQNR, up to 800")
    parser.add_argument("--labelled", type=int, default=872, help="the most samples for top-1")
    parser.add_argument("--no-peers", action="store_true", help="measure only requant")
    parser.add_argument("--mxnet-python", type=Path, help="a Python that has MXNet")
    args = parser.parse_args()
    if not (0 < args.calibration <= 200 and 0 < args.evaluation <= 800 and args.labelled > 0):
        parser.error("there are 200 calibration pictures and 800 evaluation pictures")

    results = Results()
    failed = []
    for name in args.models:
        try:
            measure(Contest(CASES[name], args.calibration, args.mxnet_python), args, results)
        except (requant.Error, PeerError, UnavailableError) as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
    print_tables(args, results)
    if failed:
        sys.exit(f"not measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
