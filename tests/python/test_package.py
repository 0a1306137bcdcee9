"""What pip installed: the command, the libraries and the types."""

import importlib.metadata
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import requant
from demo_model import DEMO_MODEL
from python_support import run_program

PACKAGE = Path(requant.__file__).parent
COMMAND = Path(sysconfig.get_path("scripts")) / "requant"


def test_there_is_one_version():
    assert importlib.metadata.version("requant") == requant.__version__
    assert run_program(COMMAND, "--version") == f"requant {requant.__version__}\n"
    assert run_program(sys.executable, "-m", "requant", "--version") == run_program(
        COMMAND, "--version"
    )


def test_the_command_writes_what_python_writes(int8, calib, saved_bytes, tmp_path):
    np.save(tmp_path / "x.npy", calib)
    run_program(
        COMMAND, "quantize", DEMO_MODEL, "--calib", "x.npy", "-o", "q-symbol.json", cwd=tmp_path
    )
    files = [(tmp_path / name).read_bytes() for name in ("q-symbol.json", "q-0000.params")]
    assert files == saved_bytes(int8)


def test_the_command_keeps_its_exit_codes():
    assert "absent" in run_program(COMMAND, "inspect", "absent-symbol.json", status=1)
    assert "--help" in run_program(COMMAND, "inspect", status=2)


@pytest.mark.parametrize("binary", [requant._core.__file__, PACKAGE / "bin/requant"])
def test_the_package_needs_nothing_from_the_checkout(binary):
    libraries = dict(re.findall(r"(\S+) => (\S+)", run_program("ldd", binary)))
    ours = [Path(path) for name, path in libraries.items() if name.startswith("librequant")]
    assert [path.resolve().is_relative_to(PACKAGE.resolve()) for path in ours] == [True, True]
    assert Path(libraries["libdnnl.so.3"]).is_file()
    if (PACKAGE / "lib/requant/libdnnl.so.3").exists():
        assert Path(libraries["libdnnl.so.3"]).resolve().is_relative_to(PACKAGE.resolve())
        assert "Apache License" in (PACKAGE / "share/doc/requant/onednn/LICENSE").read_text()


def test_the_stub_matches_the_native_module(tmp_path):
    assert "Success" in run_program(
        sys.executable, Path(__file__).with_name("check_stub.py"), cwd=tmp_path
    )
