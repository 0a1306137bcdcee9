"""The example of docs/guides/porting.md, in its own process, as a plugin cannot be unloaded."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness.locations import UnavailableError
from manual import Use, blocks

# MXNet gets requant before requant gets the operator, and still learns of it.
EARLIER_LOAD = """
import mxnet as mx, requant
mx.library.load(requant.mxnet.library_path(), verbose=False)
"""


@pytest.mark.usefixtures("package")
def test_it_runs_as_the_page_says(requant, tmp_path):
    library = requant.path.parents[1] / "lib/libkhatri_rao.so"
    if not library.exists():
        raise UnavailableError(f"needs {library}, which ./dev test builds")
    (tmp_path / library.name).symlink_to(library)
    [block] = blocks(Use.PORTING)
    checks = Path(__file__).with_name("ported_operator_checks.py").read_text()
    command = [sys.executable, "-W", "ignore", "-c", EARLIER_LOAD + block.text + checks]

    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert result.returncode == 0, result.stderr
    assert f"\n# {result.stdout}" in block.text
