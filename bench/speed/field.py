"""The tools on one model: makes their files, and starts each with its fastest setting."""

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.locations import CHECKOUT
from speed import avx2
from speed.folder import SOURCE, Folder
from speed.models import MODELS, write_source
from speed.race import Effort, ToolError, Worker, last_words, race
from speed.settings import TOOLS, Setting

TRIAL = Effort(rounds=5, seconds=0.05)
FAILURE = "failure.txt"


@cache
def say_once(message: str) -> None:
    print(message, file=sys.stderr)


@dataclass(frozen=True)
class Workload:
    batch: int
    threads: int

    @classmethod
    def parse(cls, text: str) -> "Workload":
        batch, threads = map(int, text.split("x"))
        if min(batch, threads) < 1:
            raise ValueError(text)
        return cls(batch, threads)

    def __str__(self) -> str:
        return f"{self.batch}x{self.threads}"


class Field:
    def __init__(self, model: str, pythons: Mapping[str, str], only_avx2: bool) -> None:
        """`pythons` has the tools that take part, each with the interpreter that can import it."""
        self.folder = Folder(model)
        self.pythons = pythons
        self.only_avx2 = only_avx2
        self.folder.made(SOURCE, lambda target: write_source(MODELS[model], target))
        self.traits = self.folder.traits

    def prepare(self, settings: Sequence[Setting]) -> list[Setting]:
        """Those whose files could be made. A peer's failure is remembered like a file."""
        ready = []
        for setting in (each for each in settings if each.tool in self.pythons):
            failure = self._files(setting) / FAILURE
            if failure.exists():
                self._complain(setting, failure.read_text())
            else:
                ready.append(setting)
        return ready

    def fastest(self, settings: Sequence[Setting], workload: Workload) -> list[Setting]:
        """One setting for each tool that has any."""
        ready = self.prepare(settings)
        by_tool = ([each for each in ready if each.tool == tool] for tool in TOOLS)
        return [winner for group in by_tool for winner in self._trial(group, workload)]

    def start(
        self, entries: Mapping[str, tuple[Setting, Workload]], stack: ExitStack
    ) -> dict[str, Worker]:
        """The workers that can run the model. They end with `stack`."""
        workers = {}
        for name, (setting, workload) in entries.items():
            command = self._command("serve", setting.tool, self._files(setting), setting.option)
            environment = {**os.environ, **setting.environment}
            environment["OMP_NUM_THREADS"] = str(workload.threads)
            environment.pop("OMP_WAIT_POLICY", None)
            if self.only_avx2:
                environment |= avx2.environment(setting.tool)
            try:
                worker = Worker([*command, str(workload.batch), str(workload.threads)], environment)
                workers[name] = stack.enter_context(closing(worker))
            except ToolError as error:
                self._complain(setting, str(error))
        return workers

    def _trial(self, settings: list[Setting], workload: Workload) -> list[Setting]:
        def hold(target: Path) -> None:
            with ExitStack() as stack:
                times = race(self.start({str(x): (x, workload) for x in settings}, stack), TRIAL)
            medians = sorted((statistics.median(ms), name) for name, ms in times.items())
            (target / "ranking.tsv").write_text("".join(f"{n}\t{ms:.3f}\n" for ms, n in medians))

        if len(settings) < 2:
            return settings
        name = f"trial-{settings[0].folder_name}-{settings[0].tool}-{workload}"
        name += "-avx2" if self.only_avx2 else ""
        winner = (self.folder.made(name, hold) / "ranking.tsv").read_text().split("\t")[0]
        return [setting for setting in settings if str(setting) == winner]

    def _files(self, setting: Setting) -> Path:
        def make(target: Path) -> None:
            maker = setting.maker or setting.tool
            print(f"{self.folder.name}: making {target.name}", file=sys.stderr)
            command = self._command("make", maker, target, setting.recipe)
            result = subprocess.run(
                command, cwd=CHECKOUT / "bench", capture_output=True, text=True, check=False
            )
            if result.returncode != 0 and maker == "requant":
                raise ToolError(f"requant cannot quantize it: {last_words(result.stderr)}")
            if result.returncode != 0:
                (target / FAILURE).write_text(last_words(result.stderr))

        return self.folder.made(setting.folder_name, make)

    def _command(self, action: str, tool: str, files: Path, setting: str) -> list[str]:
        python = self.pythons.get(tool, sys.executable)
        return [python, "-m", "speed.worker", action, tool, self.folder.name, str(files), setting]

    def _complain(self, setting: Setting, reason: str) -> None:
        tool = TOOLS[setting.tool]
        say_once(f"{self.folder.name}: {tool} fails with '{setting.recipe}': {reason}")
