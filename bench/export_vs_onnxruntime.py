"""A classifier in ONNX Runtime at batch 1: requant's int8 export beside the runtime's own.

The runtime's own is its static quantizer's fastest form: QDQ with uint8 activations and int8
weights by channel. The models take turns run by run, so that a change in load reaches them all.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from accuracy.onnx_peers import Reader
from harness import datasets
from harness.array import Array
from harness.locations import UnavailableError
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from harness.metrics import sqnr_db
from harness.program import Program, ProgramError

CALIBRATION_PICTURES = 16
PEER = "ONNX Runtime int8"


def write_models(symbol_file: Path, folder: Path) -> dict[str, Path]:
    program = Program()
    samples = datasets.imagenet("calibration", CALIBRATION_PICTURES).data
    np.save(folder / "calibration.npy", samples)
    exact, folded, ours, theirs = (
        folder / f"{n}.onnx" for n in ("float", "folded", "ours", "peer")
    )
    shape = ["--shape", "data=1,3,224,224"]
    program("convert", symbol_file, *shape, "-o", exact)
    program(
        "quantize",
        symbol_file,
        *shape,
        "--allow-damage",
        "--calib",
        folder / "calibration.npy",
        "-o",
        ours,
    )
    quantization.quant_pre_process(exact, folded, skip_symbolic_shape=True)
    types = {
        "activation_type": quantization.QuantType.QUInt8,
        "weight_type": quantization.QuantType.QInt8,
    }
    reader = Reader([{"data": sample[None]} for sample in samples])
    quantization.quantize_static(folded, theirs, reader, per_channel=True, **types)
    return {"float": exact, PEER: theirs, "requant int8": ours}


def open_session(path: Path, threads: int, *, optimized_path: Path | None) -> Any:
    """Without a path for the optimized graph, it is not optimized."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle threads of one session would take the cores from the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if optimized_path is None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    else:
        options.optimized_model_filepath = str(optimized_path)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def predict(session: Any, samples: Array) -> Array:
    return np.concatenate([session.run(None, {"data": sample[None]})[0] for sample in samples])


def time_in_turns(sessions: dict[str, Any], sample: Array, runs: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(runs):
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, {"data": sample})
            times[name].append(1000 * (time.perf_counter() - start))
    return times


def benchmark(models: dict[str, Path], threads: int, runs: int, pictures: int) -> None:
    samples = datasets.imagenet("evaluation", pictures).data
    optimized = {name: path.with_suffix(".optimized.onnx") for name, path in models.items()}
    sessions = {n: open_session(p, threads, optimized_path=optimized[n]) for n, p in models.items()}
    scores = {name: predict(session, samples) for name, session in sessions.items()}
    times = time_in_turns(sessions, samples[:1], runs)

    print(f"ONNX Runtime {onnxruntime.__version__}, threads: {threads}, on {describe_cpu()}.")
    print(f"Medians of {runs} runs. SQNR in dB against float, on {pictures} pictures.\n")
    print_header("", "ms", f"time over {PEER}'s", "SQNR", "without optimizations", "operators")
    for name, path in models.items():
        ratios = [own / peer for own, peer in zip(times[name], times[PEER], strict=True)]
        cells = [name, f"{statistics.median(times[name]):.1f}", f"{statistics.median(ratios):.2f}"]
        if name == "float":
            print_row([*cells, "", "", ""])
            continue
        plain = predict(open_session(path, threads, optimized_path=None), samples)
        cells += [f"{sqnr_db(scores['float'], result):.1f}" for result in (scores[name], plain)]
        operators = Counter(node.op_type for node in onnx.load(optimized[name]).graph.node)
        print_row([*cells, ", ".join(f"{count} {op}" for op, count in operators.most_common())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an MXNet symbol file for ImageNet")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--pictures", type=int, default=64)
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            models = write_models(args.model, Path(scratch))
            benchmark(models, args.threads, args.runs, args.pictures)
    except (ProgramError, UnavailableError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
