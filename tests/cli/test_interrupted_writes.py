"""A kill or a full disk at any step of a write leaves the old output or the new one, whole."""

import itertools
import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cli_support import saved, write_model, write_params


@pytest.fixture(scope="module")
def faulty_disk(tmp_path_factory):
    library = tmp_path_factory.mktemp("faulty") / "faulty_disk.so"
    source = Path(__file__).with_name("faulty_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    # A sanitized program wants its own runtime to come first.
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def write_layer(folder, weight):
    """A fully connected layer on the input x, whose output is named for its width."""
    symbol = write_model(folder, ["x", "w"], [("FullyConnected", f"fc{len(weight)}", ["x", "w"])])
    graph = json.loads(symbol.read_text())
    graph["nodes"][-1]["attrs"] = {"num_hidden": str(len(weight)), "no_bias": "True"}
    symbol.write_text(json.dumps(graph))
    write_params(folder / "small-0000.params", {"w": weight})
    return symbol


MXNET_FILES = ["x-symbol.json", "x-0000.params"]
QUANTIZE = "quantize MODEL --calib x.npy --method naive"
# The command, and the files that belong together.
WRITES = {
    "float": ("convert MODEL -o out/x-symbol.json", MXNET_FILES),
    "int8": ("quantize MODEL --method none -o out/x-symbol.json", MXNET_FILES),
    "stock": (f"{QUANTIZE} --target mxnet -o out/x-symbol.json", MXNET_FILES),
    "onnx": ("convert MODEL -o out/x.onnx", ["x.onnx"]),
    "ranges": (f"{QUANTIZE} -o q.onnx --save-ranges out/x.json", ["x.json"]),
    "statistics": ("calibrate MODEL --calib x.npy -o out/x.npz", ["x.npz"]),
    "report": ("compare MODEL MODEL --data x.npy --report out/x.html", ["x.html"]),
    "arrays": ("run MODEL --input x.npy -o out/x.npz", ["x.npz"]),
}


class Write:
    """One command, which writes over what it gave for another model and other data."""

    def __init__(self, requant, folder, kind):
        self.requant, self.folder, self.out = requant, folder, folder / "out"
        self.command, self.names = WRITES[kind]
        self.out.mkdir()
        self.old, self.new = self.contents_for(2), self.contents_for(3)
        assert all(old != new for old, new in zip(self.old, self.new, strict=True))

    def contents_for(self, width):
        rng = np.random.default_rng(width)
        self.model = write_layer(self.folder, rng.normal(size=(width, 4)))
        saved(self.folder / "x.npy", rng.normal(size=(2, 4)))
        assert self.run().returncode == 0
        return self.contents()

    def run(self, env=None):
        words = [self.model if word == "MODEL" else word for word in self.command.split()]
        return self.requant(*words, "--threads", 1, check=False, env=env, cwd=self.folder)

    def contents(self):
        """None for a missing file. A report has times, so only its layer and its end count."""
        paths = [self.out / name for name in self.names]
        contents = [path.read_bytes() if path.exists() else None for path in paths]
        if self.names == ["x.html"]:
            return [b" ".join(sorted(set(re.findall(rb"fc\d|</html>", contents[0]))))]
        return contents

    def with_faults(self, variable, env):
        """Runs with the fault at each step in turn, until one is past the last."""
        for step in itertools.count(1):
            shutil.rmtree(self.out)
            self.out.mkdir()
            for name, content in zip(self.names, self.old, strict=True):
                (self.out / name).write_bytes(content)
            result = self.run({**env, variable: str(step)})
            if result.returncode == 0 and "the disk was full" not in result.stderr:
                assert self.contents() == self.new
                assert self.has_only_plain_files()
                return
            yield result

    def has_only_plain_files(self):
        paths = list(self.out.iterdir())
        return len(paths) == len(self.names) and not any(path.is_symlink() for path in paths)


@pytest.mark.parametrize("kind", WRITES)
def test_a_kill_leaves_the_old_files_or_the_new(requant, faulty_disk, tmp_path, kind):
    write = Write(requant, tmp_path, kind)
    seen = []
    for result in write.with_faults("KILL_AT", faulty_disk):
        assert result.returncode == -signal.SIGKILL, result.stderr
        seen.append([write.old, write.new].index(write.contents()))
    assert seen == sorted(seen)
    assert set(seen) == {0, 1}


@pytest.mark.parametrize("kind", [kind for kind in WRITES if kind not in ("int8", "stock")])
def test_a_full_disk_leaves_the_old_files_and_says_so(requant, faulty_disk, tmp_path, kind):
    write = Write(requant, tmp_path, kind)
    failures = 0
    for result in write.with_faults("FULL_AT", faulty_disk):
        if result.returncode == 0:
            assert write.contents() == write.new
            continue
        failures += 1
        assert (result.returncode, "Make room" in result.stderr) == (1, True), result.stderr
        assert write.contents() == write.old
        assert write.has_only_plain_files()
    assert failures >= 3


@pytest.mark.parametrize("kind", ["float", "onnx", "arrays"])
def test_ctrl_c_leaves_no_hidden_file(requant, faulty_disk, tmp_path, kind):
    write = Write(requant, tmp_path, kind)
    seen = set()
    # A job in the background ignores the signal, and so would its children.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for result in write.with_faults("STOP_AT", faulty_disk):
            assert result.returncode == -signal.SIGINT, result.stderr
            assert write.has_only_plain_files()
            seen.add([write.old, write.new].index(write.contents()))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert seen


def test_what_a_kill_leaves_loads_and_can_be_written_over(requant, faulty_disk, tmp_path):
    write = Write(requant, tmp_path, "float")
    with_links = 0
    for _ in write.with_faults("KILL_AT", faulty_disk):
        if not any(path.is_symlink() for path in write.out.iterdir()):
            continue
        with_links += 1
        requant("inspect", write.out / "x-symbol.json")
        assert write.run().returncode == 0
        assert write.contents() == write.new
        assert not any(path.is_symlink() for path in write.out.iterdir())
    assert with_links > 0


def test_without_links_old_and_new_files_still_never_meet(requant, faulty_disk, tmp_path):
    write = Write(requant, tmp_path, "float")
    no_links = {**faulty_disk, "NO_LINKS": "1"}
    without_symbol = 0
    for _ in write.with_faults("KILL_AT", no_links):
        if write.contents() not in (write.old, write.new):
            without_symbol += 1
            assert write.contents()[0] is None
            assert set(write.old) <= {
                path.read_bytes() for path in write.out.iterdir() if path.is_file()
            }
    assert without_symbol > 0
    for result in write.with_faults("FULL_AT", no_links):
        assert write.contents() == (write.new if result.returncode == 0 else write.old)
