"""Lets a CPU with VNNI stand in for one that has only AVX2."""

import subprocess
from pathlib import Path

from harness.locations import made_once, model_cache


def compile_library(target: Path) -> None:
    source = Path(__file__).with_name("hide_vnni.cc")
    subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", target], check=True)


def environment(tool: str) -> dict[str, str]:
    # MXNet replaces the signal handler that the library needs.
    if tool == "mxnet":
        return {"DNNL_MAX_CPU_ISA": "AVX2"}
    library = made_once(model_cache().parent / "hide_vnni.so", compile_library)
    return {"LD_PRELOAD": str(library), "REQUANT_ISA": "avx2"}
