"""Quantizes the model beside this script, and prints accuracy, size and speed before and after.

`./dev demo` runs it. It needs only the standard library and the requant program.
"""

import argparse
import json
import shlex
import struct
import subprocess
import sys
from array import array
from os.path import relpath
from pathlib import Path
from typing import Any

import dataset

FLOAT_MODEL = Path(relpath(Path(__file__).with_name("fashion-symbol.json")))
CALIBRATION_PICTURES = 500
BATCH = 100


def write_npy(path: Path, dtype: str, shape: tuple[int, ...], elements: bytes) -> None:
    header = repr({"descr": dtype, "fortran_order": False, "shape": shape})
    # With the ten bytes before it, the header fills 128.
    padded = f"{header:<117}\n".encode()
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(padded)) + padded + elements)


def write_pictures(path: Path, pixels: bytes) -> None:
    """As the model takes them: float32, from 0 to 1."""
    shape = (len(pixels) // dataset.SIDE**2, 1, dataset.SIDE, dataset.SIDE)
    write_npy(path, "<f4", shape, array("f", (pixel / 255 for pixel in pixels)).tobytes())


def write_data(folder: Path) -> tuple[Path, Path, Path]:
    """Calibration pictures come from the training set, so that the test set stays unseen."""
    folder.mkdir(parents=True, exist_ok=True)
    calibration, test, labels = (folder / f"{name}.npy" for name in ("calib", "test", "labels"))
    training_pixels = dataset.read_pixels("train")
    write_pictures(calibration, training_pixels[: CALIBRATION_PICTURES * dataset.SIDE**2])
    write_pictures(test, dataset.read_pixels("t10k"))
    classes = dataset.read_labels("t10k")
    write_npy(labels, "|u1", (len(classes),), classes)
    return calibration, test, labels


def call(program: Path, *arguments: object) -> Any:
    """Shows a command, runs it, and returns its report."""
    words = [str(word) for word in (program, *arguments)]
    print("$", shlex.join(words), file=sys.stderr)
    finished = subprocess.run([*words, "--json"], stdout=subprocess.PIPE, check=False)
    if finished.returncode != 0:
        sys.exit(f"the demo stops here: requant ended with status {finished.returncode}")
    return json.loads(finished.stdout)


def print_row(title: str, before: str, after: str, change: str = "") -> None:
    print(f"{title:<20}{before:>12}{after:>12}   {change}".rstrip())


def print_results(quantized: Any, compared: Any, timings: dict[int, list[Any]]) -> None:
    print()
    print_row("", "float", "int8")
    print_row("accuracy", f"{compared['float_accuracy']:.2%}", f"{compared['int8_accuracy']:.2%}")
    before, after = quantized["bytes_before"] / 1024, quantized["bytes_after"] / 1024
    print_row(
        "parameters", f"{before:.0f} KiB", f"{after:.0f} KiB", f"{after / before:.0%} of the size"
    )
    for batch, reports in timings.items():
        before, after = (report["median_ms"] for report in reports)
        speedup = f"{before / after:.1f} times as fast"
        print_row(f"batch of {batch}", f"{before:.3f} ms", f"{after:.3f} ms", speedup)
    cpu = timings[1][0]
    print(f"\nOn the {compared['samples']} test pictures of Fashion-MNIST, by Zalando Research.")
    print(f"Threads: {cpu['threads']}. Instruction set: {cpu['isa']}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the requant program")
    parser.add_argument("folder", type=Path, help="where the data and the int8 model go")
    args = parser.parse_args()

    calibration, test, labels = write_data(args.folder)
    int8_model = args.folder / "fashion-int8-symbol.json"
    models = (FLOAT_MODEL, int8_model)
    quantized = call(
        args.program, "quantize", FLOAT_MODEL, "--calib", calibration, "-o", int8_model
    )
    compared = call(
        args.program, "compare", *models, "--data", test, "--labels", labels, "--batch", BATCH
    )
    timings = {}
    for batch in (1, BATCH):
        shape = f"data={batch},1,{dataset.SIDE},{dataset.SIDE}"
        timings[batch] = [call(args.program, "bench", model, "--shape", shape) for model in models]
    print_results(quantized, compared, timings)


if __name__ == "__main__":
    main()
