"""Running commands as a user would: outside the checkout, and without its paths."""

import os
import re
import shutil
import subprocess
import sys

from harness.locations import CHECKOUT, UnavailableError

BUILD = CHECKOUT / "build"


def built(pattern):
    found = list(BUILD.glob(pattern))
    if not found:
        raise UnavailableError(f"needs {BUILD / pattern}, which ./dev test builds")
    return found[0]


def run(*command, cwd="/", status=0, **variables):
    """Returns all that it printed."""
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def new_environment(folder):
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def build_project(source, prefix):
    """Builds a CMake project against an installed requant. Returns the build folder."""
    build = source / "build"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build


def build_example(name, prefix, folder):
    return build_project(shutil.copytree(CHECKOUT / "examples" / name, folder / name), prefix)


SCRIPT = """
import logging, numpy as np, requant
logging.disable()  # Whether "no faster" is logged depends on a timing.
x = np.load("x.npy")
model = requant.load("fashion-symbol.json")
print(requant.compare(model, requant.quantize(model, x), x).outputs[0].sqnr_db)
"""


def check_program(program, job):
    """With an empty PATH, so that no compiler or other tool can be of help."""
    assert run(program, "--version", PATH="") == run(built("bin/requant"), "--version")
    for command in [
        "quantize fashion-symbol.json --calib x.npy -o int8-symbol.json",
        "convert int8-symbol.json -o int8.onnx",
    ]:
        run(program, *command.split(), cwd=job, PATH="")
    for model in ("int8-symbol.json", "int8.onnx"):
        text = run(program, "compare", "fashion", model, "--data", "x.npy", cwd=job, PATH="")
        assert float(re.search(r"([\d.]+) dB", text)[1]) > 25


def check_package(programs, job):
    check_program(programs / "requant", job)
    assert float(run(programs / "python", "-c", SCRIPT, cwd=job, PATH="").split()[-1]) > 25
