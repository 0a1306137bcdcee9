"""The examples of docs/passes.md and docs/python.md, as one program."""

import re
import shutil
import sys

import numpy as np

from demo_model import DEMO
from manual import Use, blocks
from python_support import run_program

PROGRAM = "\n".join(block.text for block in blocks(Use.PYTHON))


def test_they_print_what_they_say(samples, tmp_path):
    shutil.copytree(DEMO, tmp_path / "examples/fashion_mnist")
    np.save(tmp_path / "pictures.npy", samples[0])
    np.save(tmp_path / "labels.npy", samples[1])
    promised = re.findall(r"^print\(.*\)  # (.*)$", PROGRAM, re.MULTILINE)
    assert promised
    # Whether "no faster" is logged depends on a timing.
    program = f"import logging; logging.disable()\n{PROGRAM}"
    assert run_program(sys.executable, "-c", program, cwd=tmp_path).splitlines() == promised


def test_a_type_checker_accepts_them_and_finds_a_mistake(tmp_path):
    (tmp_path / "user.py").write_text(PROGRAM + "requant.ops.add(a, a)\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    report = run_program(*mypy, cwd=tmp_path, status=1)
    [error] = [line for line in report.splitlines() if ": error: " in line]
    assert 'No overload variant of "add"' in error
