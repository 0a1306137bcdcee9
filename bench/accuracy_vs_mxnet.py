"""How close int8 comes to float on seven trained models: requant's methods beside MXNet's.

Both tools calibrate on the same samples, and are scored on others against MXNet's float outputs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.checkpoint import Array, params_beside
from harness.locations import UnavailableError
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.metrics import agreement, sqnr_db, top1
from harness.models import MODELS
from harness.mxnet_int8 import DTYPE, GRANULARITIES
from harness.program import Program, ProgramError
from harness.trial import Quantized, Trial

REQUANT_METHODS = ("default", "naive", "entropy", "percentile", "mse")
MXNET_METHODS = ("naive", "entropy")


def print_model(trial: Trial) -> None:
    reference, labels = trial.float_scores, trial.evaluation.labels

    def accuracy(scores: Array) -> str:
        return "" if labels is None else f"{top1(scores, labels):.1%}"

    def print_int8(method: str, int8: Quantized) -> None:
        size = params_beside(int8.symbol_file).stat().st_size
        print_row(
            [
                trial.model.name,
                method,
                f"{sqnr_db(reference, int8.scores):.1f}",
                f"{agreement(reference, int8.scores):.1%}",
                accuracy(int8.scores),
                f"{size / 2**20:.2f} ({size / trial.float_bytes:.0%})",
            ]
        )

    float_size = f"{trial.float_bytes / 2**20:.2f}"
    print_row([trial.model.name, "float", "", "", accuracy(reference), float_size])
    for method in REQUANT_METHODS:
        print_int8(f"requant {method}", trial.by_requant(method))
    for method in MXNET_METHODS:
        results = {name: trial.by_mxnet(method, name) for name in GRANULARITIES}
        best = max(results, key=lambda name: sqnr_db(reference, results[name].scores))
        note = "" if trial.model.mxnet_can_fuse_sums else ", sums not fused"
        print_int8(f"MXNet {method}, {best}{note}", results[best])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--calibration", type=int, default=64, help="samples, up to 200")
    parser.add_argument("--evaluation", type=int, default=800, help="samples, up to 800")
    args = parser.parse_args()
    if not (0 < args.calibration <= 200 and 0 < args.evaluation <= 800):
        parser.error("there are 200 calibration pictures and 800 evaluation pictures")

    print(f"Calibrated on {args.calibration} samples, scored on {args.evaluation} others.")
    # Without VNNI, MXNet's sums saturate, so its figures depend on the CPU.
    print(f"MXNet: quantized_dtype {DTYPE}, the better granularity, on {describe_cpu()}.\n")
    print_header("model", "method", "SQNR, dB", "agrees with float", "top-1", "parameters, MiB")
    try:
        program = Program()
        for name in args.models:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                print_model(Trial(program, MODELS[name], folder, args.calibration, args.evaluation))
    except (ProgramError, UnavailableError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
