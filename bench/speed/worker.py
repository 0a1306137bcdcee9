"""One tool in a process of its own, with nothing else loaded and in its own environment.

`make` writes a model's files. `serve` loads them, and answers each line that asks for a turn with
a line of JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from harness.machine import memory_mb, peak_memory_mb
from harness.metrics import sqnr_db
from speed.folder import Folder


def turn(run: Callable[[], object], seconds: float, runs: int) -> list[float]:
    """The milliseconds of at least that many runs, for at least that long."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


def serve(tool: Any, folder: Folder, files: Path, option: str, batch: int, threads: int) -> None:
    # The tools print to the standard output too.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    feed, expected = folder.batch(batch), folder.expected().ravel()

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before_mb, start = memory_mb(), time.perf_counter()
    run = tool.load(files, option, feed, threads)
    output = run()
    load_ms = 1000 * (time.perf_counter() - start)
    sqnr = sqnr_db(expected, output.ravel()[: expected.size])

    answer: dict[str, Any] = {"load_ms": load_ms, "sqnr_db": sqnr}
    while True:
        print(json.dumps(answer | {"peak_mb": peak_memory_mb() - before_mb}), file=answers)
        if not (request := sys.stdin.readline()):
            return
        answer = {"ms": turn(run, *json.loads(request))}


def main(action: str, tool_name: str, model: str, files: str, setting: str, *case: str) -> None:
    tool = import_module(f"speed.with_{tool_name}")
    if action == "make":
        tool.make(setting, Folder(model), Path(files))
    else:
        serve(tool, Folder(model), Path(files), setting, *map(int, case))


if __name__ == "__main__":
    main(*sys.argv[1:])
