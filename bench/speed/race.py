"""Workers that take short turns, so that the host's noise reaches them all alike."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.locations import CHECKOUT

LONG_RUN_MS = 200  # beside which cold caches cost nothing


class ToolError(Exception):
    """A tool cannot quantize or run the model."""


def last_words(log: str) -> str:
    """The message of the last exception, or else the end of the log."""
    _, found, message = log.rpartition("Error: ")
    return " ".join((message[:300] if found else log[-300:]).split()) or "it left no message"


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float  # of one turn
    runs: int = 1  # in one turn, at least


class Worker:
    """A loaded model. Its process is stopped between turns, so that no idle thread can spin."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            command,
            cwd=CHECKOUT / "bench",
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            # The kernel hangs up on a stopped group when its parent dies.
            preexec_fn=os.setpgrp,
        )
        self._first = self._answer()

    @property
    def load_ms(self) -> float:
        return float(self._first["load_ms"])

    @property
    def sqnr_db(self) -> float:
        return float(self._first["sqnr_db"])

    def ask(self, request: object) -> dict[str, Any]:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()

    def turn(self, effort: Effort) -> float:
        """The median milliseconds of a run."""
        times: list[float] = self.ask([effort.seconds, effort.runs])["ms"]
        # The first run finds the caches full of another tool's data.
        return statistics.median(times[1:] or times)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def _answer(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            self._log.seek(0)
            raise ToolError(last_words(self._log.read()))
        self._process.send_signal(signal.SIGSTOP)
        answer: dict[str, Any] = json.loads(line)
        self.peak_mb: float = answer["peak_mb"]
        return answer


def race(workers: Mapping[str, Worker], effort: Effort) -> dict[str, list[float]]:
    """Each one's milliseconds in every round. The order changes from round to round."""
    names = list(workers)
    warm_up = [workers[name].turn(Effort(1, effort.seconds)) for name in names]
    if min(warm_up, default=0) < LONG_RUN_MS:
        effort = Effort(effort.rounds, effort.seconds, max(effort.runs, 2))
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(effort.rounds):
        for name in names:
            times[name].append(workers[name].turn(effort))
        names = names[1:] + names[:1]
    return times
