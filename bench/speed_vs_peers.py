"""Speed, load time and peak memory: requant beside ONNX Runtime, OpenVINO, ncnn and MXNet.

Each tool quantizes with its own quantizer, and runs with whichever of its settings a short trial
finds fastest, saturating or not. The files and the trials' results are kept in the user's cache.
"""

import argparse
import sys

from harness.locations import UnavailableError
from harness.machine import describe_cpu
from speed import parts, settings
from speed.field import Field, Workload
from speed.folder import Folder
from speed.models import GATED, MODELS, NAMED_SIX, OTHERS
from speed.race import Effort, ToolError
from speed.settings import TOOLS

RACES = {
    "int8": ("Int8, each tool's own", settings.in_int8),
    "float": ("Float", settings.in_float),
    "exact": ("ONNX Runtime's int8 file, beside that runtime's exact u8u8 mode", settings.exact),
}
PARTS = [*RACES, "scaling", "load"]
GROUPS = {
    "six": list(NAMED_SIX),
    "gated": list(GATED),
    "others": list(OTHERS),
    "small": [name for name in MODELS if name not in (*NAMED_SIX, *GATED, *OTHERS)],
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=[*GROUPS, *MODELS], default=list(GROUPS))
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add(
        "--cases",
        nargs="+",
        type=Workload.parse,
        default=[Workload(1, 1), Workload(1, 2), Workload(16, 2)],
        metavar="BATCHxTHREADS",
        help="default: 1x1 1x2 16x2",
    )
    add("--threads", nargs="+", type=positive, help="short for the cases of batch 1")
    add("--rounds", type=positive, default=15)
    add("--seconds", type=float, default=0.1, help="of one tool's turn in a round")
    add("--runs", type=positive, default=1, help="in a turn, at least")
    add("--avx2", action="store_true", help="hide VNNI and AVX-512 from every tool")
    add("--prepare", action="store_true", help="only make the files")
    add(
        "--remake",
        nargs="+",
        choices=[*TOOLS, "trial"],
        default=[],
        help="make these tools' files again, or hold the trials again",
    )
    for tool in ("ncnn", "mxnet"):
        add(f"--{tool}-python", help=f"of an environment with {tool}, which is left out otherwise")
    return parser.parse_args()


def prepare(model: str, pythons: dict[str, str], args: argparse.Namespace) -> list[Field]:
    """Nothing, with a message, where the model cannot be had."""
    for prefix in args.remake:
        Folder(model).forget(prefix)
    try:
        field = Field(model, pythons, args.avx2)
        # Every part but one runs the int8 files.
        needed = {*args.parts, "int8"} if args.parts != ["exact"] else {"exact"}
        for _, choices in (entry for part, entry in RACES.items() if part in needed):
            field.prepare(choices(field.traits))
    except (ToolError, UnavailableError) as error:
        print(f"{model} is left out: {error}")
        return []
    return [field]


def main() -> None:
    args = parse_arguments()
    own_environments = {"ncnn": args.ncnn_python, "mxnet": args.mxnet_python}
    pythons = {tool: own_environments.get(tool, sys.executable) for tool in TOOLS}
    pythons = {tool: python for tool, python in pythons.items() if python and tool in args.tools}
    models = dict.fromkeys(name for each in args.models for name in GROUPS.get(each, [each]))
    fields = [field for model in models for field in prepare(model, pythons, args)]
    if not fields:
        sys.exit("There is no model to measure")
    if args.prepare:
        return

    effort = Effort(args.rounds, args.seconds, args.runs)
    workloads = [Workload(1, threads) for threads in args.threads] if args.threads else args.cases
    print(f"On {describe_cpu()}. Medians of {args.rounds} rounds, with the quartiles.")
    if args.avx2:
        print("The tools see only AVX2.")
    print("A ratio is the fastest peer's time over requant's in the same round.")
    for title, choices in (entry for part, entry in RACES.items() if part in args.parts):
        for workload in workloads:
            print(f"\n{title}. Batch {workload.batch}, threads: {workload.threads}.\n")
            parts.against_peers(fields, choices, workload, effort)
    if "scaling" in args.parts:
        print("\nInt8 at batch 1: the time on one thread over that on two.\n")
        parts.scaling(fields, list(pythons), effort)
    if "load" in args.parts:
        print("\nInt8 at batch 1 on one thread: from loading to the first result, peak memory net")
        print("of the interpreter and imports, and the SQNR of that result's first output.\n")
        parts.loading(fields, list(pythons))


if __name__ == "__main__":
    main()
