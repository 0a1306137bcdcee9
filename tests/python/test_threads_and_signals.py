"""The GIL is released during work, and Ctrl-C stops it. No test measures a time."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import requant
from demo_model import DEMO_MODEL
from requant import ops


def lets_another_thread_run(work):
    """With switching turned off, a waiting thread gets the GIL only if `work` lets go of it."""
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        for _ in range(2000):
            work()
            if ran:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_probe_notices_a_held_gil():
    assert not lets_another_thread_run(lambda: sum(range(1000)))


X = np.ones(1 << 20, np.float32)
A = ops.quantize(X, 1, 0, "uint8")


@pytest.mark.parametrize(
    "work",
    [
        lambda: ops.quantize(X, 1.0, 0, "uint8"),
        lambda: ops.dequantize(A),
        lambda: ops.dequantize_linear(A.codes, 1.0),
        lambda: ops.add(A, A, 1.0, 0),
        lambda: ops.mul(A, A, out=A),
        lambda: ops.add_scalar(A, 1.0),
        lambda: ops.add_scalar(A, 0.0, out=A),
        lambda: ops.relu(A),
        lambda: ops.relu(A, inplace=True),
        lambda: ops.relu(X),
        lambda: ops.relu(X, inplace=True),
        lambda: ops.softmax(A, 0, 1.0, 0),
    ],
)
def test_eager_functions_release_the_gil(work):
    assert lets_another_thread_run(work)


def test_work_on_models_releases_the_gil(model, calib, tmp_path):
    session = requant.Session(model)
    assert lets_another_thread_run(lambda: session.run(calib))
    assert lets_another_thread_run(lambda: requant.Session(model))
    assert lets_another_thread_run(lambda: requant.load(DEMO_MODEL))
    assert lets_another_thread_run(lambda: model.save(tmp_path / "x-symbol.json"))
    assert lets_another_thread_run(lambda: requant.quantize(model, calib))
    assert lets_another_thread_run(lambda: requant.compare(model, model, calib))


@pytest.mark.parametrize("call", ["session.run(x)", "requant.ops.relu(x)"])
def test_python_exits_cleanly_while_a_daemon_thread_works(call):
    script = f"""
import sys, threading, numpy, requant
session = requant.Session(requant.load(sys.argv[1]), threads=1)
x = numpy.zeros((1, 1, 28, 28), "float32")
started = threading.Event()

def work():
    while True:
        {call}
        started.set()

threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    command = [sys.executable, "-c", script, DEMO_MODEL]
    assert subprocess.run(command, timeout=120, check=False).returncode == 0


# The signal is sent once the library has read samples, so only the library can notice it.
INTERRUPTED = """
import os, signal, sys, threading, time
import requant

def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])

def interrupt(start):
    while bytes_read() < start + 100_000:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
model, data = requant.load(sys.argv[1]), sys.argv[2]
threading.Thread(target=interrupt, args=[bytes_read()], daemon=True).start()
"""


@pytest.mark.parametrize(
    "call", ["quantize(model, data, threads=1)", "compare(model, model, data, threads=1)"]
)
def test_ctrl_c_stops_work_on_a_file(call, tmp_path):
    # Hours of work, in a sparse file that takes no space.
    path = tmp_path / "zeros.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, (50_000_000, 1, 28, 28))
    command = [sys.executable, "-c", f"{INTERRUPTED}requant.{call}", DEMO_MODEL, path]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    finally:
        path.unlink()
    assert result.returncode == -signal.SIGINT, result.stderr
    assert result.stderr.endswith("KeyboardInterrupt\n")
