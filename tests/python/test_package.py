"""What pip installed: the command, the libraries, the types, and the manual's examples."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import requant
from harness.locations import CHECKOUT
from python_support import DEMO, DEMO_MODEL

PACKAGE = Path(requant.__file__).parent
COMMAND = Path(sysconfig.get_path("scripts")) / "requant"


def run(*command, cwd="/", status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_there_is_one_version():
    assert importlib.metadata.version("requant") == requant.__version__
    assert run(COMMAND, "--version") == f"requant {requant.__version__}\n"
    assert run(sys.executable, "-m", "requant", "--version") == run(COMMAND, "--version")


def test_the_command_writes_what_python_writes(int8, calib, saved_bytes, tmp_path):
    np.save(tmp_path / "x.npy", calib)
    run(COMMAND, "quantize", DEMO_MODEL, "--calib", "x.npy", "-o", "q-symbol.json", cwd=tmp_path)
    files = [(tmp_path / name).read_bytes() for name in ("q-symbol.json", "q-0000.params")]
    assert files == saved_bytes(int8)


def test_the_command_keeps_its_exit_codes():
    assert "absent" in run(COMMAND, "inspect", "absent-symbol.json", status=1)
    assert "--help" in run(COMMAND, "inspect", status=2)


@pytest.mark.parametrize("binary", [requant._core.__file__, PACKAGE / "bin/requant"])
def test_the_package_needs_nothing_from_the_checkout(binary):
    libraries = dict(re.findall(r"(\S+) => (\S+)", run("ldd", binary)))
    assert Path(libraries["librequant.so"]).resolve().is_relative_to(PACKAGE.resolve())
    assert Path(libraries["libdnnl.so.3"]).is_file()
    if (PACKAGE / "lib/requant/libdnnl.so.3").exists():
        assert Path(libraries["libdnnl.so.3"]).resolve().is_relative_to(PACKAGE.resolve())
        assert "Apache License" in (PACKAGE / "share/doc/requant/onednn/LICENSE").read_text()


def test_the_stub_matches_the_native_module(tmp_path):
    assert "Success" in run(sys.executable, Path(__file__).with_name("check_stub.py"), cwd=tmp_path)


@pytest.fixture
def manual():
    """The examples of docs/python.md, as one program."""
    page = (CHECKOUT / "docs/python.md").read_text()
    return "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))


def test_the_manuals_examples_print_what_they_say(manual, samples, tmp_path):
    shutil.copytree(DEMO, tmp_path / "examples/fashion_mnist")
    np.save(tmp_path / "pictures.npy", samples[0])
    np.save(tmp_path / "labels.npy", samples[1])
    promised = re.findall(r"^print\(.*\)  # (.*)$", manual, re.MULTILINE)
    assert promised
    assert run(sys.executable, "-c", manual, cwd=tmp_path).splitlines() == promised


def test_a_type_checker_accepts_the_examples_and_finds_a_mistake(manual, tmp_path):
    (tmp_path / "user.py").write_text(manual + "requant.ops.add(a, a)\n")
    report = run(sys.executable, "-m", "mypy", "--strict", "user.py", cwd=tmp_path, status=1)
    [error] = [line for line in report.splitlines() if ": error: " in line]
    assert 'No overload variant of "add"' in error
