"""Runs the requant program. Uses only the standard library, so that any test can import it."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.locations import CHECKOUT


class ProgramError(Exception):
    """The program failed where it was expected to succeed."""


class Program:
    """The program that REQUANT_BIN names, or else the one in the build folder."""

    def __init__(self) -> None:
        self.path = Path(os.environ.get("REQUANT_BIN") or CHECKOUT / "build/bin/requant").resolve()
        if not self.path.is_file():
            raise ProgramError(f"{self.path} is missing: run ./dev build, or set REQUANT_BIN")

    def __call__(
        self,
        *args: object,
        check: bool = True,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs one command with `env` added. With `check`, a failure raises, and shows stderr."""
        command = [str(self.path), *map(str, args)]
        result = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if check and result.returncode != 0:
            raise ProgramError(f"{shlex.join(command)}\nexit {result.returncode}: {result.stderr}")
        return result

    def json(self, *args: object, env: Mapping[str, str] | None = None) -> dict[str, Any]:
        """Runs one command with --json, and returns the object that it prints."""
        report: dict[str, Any] = json.loads(self(*args, "--json", env=env).stdout)
        return report
