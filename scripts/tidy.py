"""Runs clang-tidy on each unit of a build that has not yet passed with these very contents."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
USING_DECLARATION = re.compile(r"^\s*using [\w:]+;", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    reads: list[Path]
    checks: str = "-bugprone-suspicious-include"  # A batch includes source files.

    def key(self, version: str) -> str:
        """The same in every checkout."""
        files = [CHECKOUT / ".clang-tidy", *self.reads]
        parts = [version, str(self.source), self.checks, *self.flags, *map(digest, files)]
        return hashlib.sha256(portable("\n".join(parts).encode())).hexdigest()


def portable(text: bytes) -> bytes:
    return text.replace(bytes(CHECKOUT), b".")


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(portable(file.read_bytes())).hexdigest()


def units_of(build: Path, llvm: str) -> list[Unit]:
    # The one C file is generated, and only by a build.
    entries = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if not entry["file"].endswith(".c")]
    database = build / "cpp_commands.json"
    database.write_text(json.dumps(entries))
    scan = [f"clang-scan-deps{llvm}", f"-compilation-database={database}"]
    reads = {}
    for rule in subprocess.check_output(scan, text=True).replace("\\\n", "").splitlines():
        target, *files = shlex.split(rule)
        reads[target.removesuffix(":")] = [build / file for file in files]
    units = []
    for entry in entries:
        _, *flags, _, target, _, source = shlex.split(entry["command"])  # c++ FLAGS -o x.o -c x.cc
        if Path(source).is_relative_to(CHECKOUT):
            units.append(Unit(Path(source), flags, reads[target]))
    return units


def with_using_declarations(batch: Unit) -> list[Unit]:
    """One check looks at the main file alone, so the files that it concerns are read again."""
    return [
        replace(batch, source=file, checks="-*,misc-unused-using-decls")
        for file in batch.reads
        if file.suffix == ".cc"
        and file.resolve() != batch.source
        and USING_DECLARATION.search(file.read_text())
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("files", type=Path, nargs="*", help="only the units that read these")
    parser.add_argument("--passed", type=Path, required=True, help="the folder of the cache")
    parser.add_argument("--llvm", default="", help="the ending of Clang's programs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_intermixed_args()

    program = f"clang-tidy{args.llvm}"
    version = subprocess.check_output([program, "--version"], text=True).split("Host CPU")[0]
    units = units_of(args.build.resolve(), args.llvm)
    if named := {file.resolve(strict=True) for file in args.files}:
        units = [unit for unit in units if not named.isdisjoint(map(Path.resolve, unit.reads))]
    units += [alone for unit in units for alone in with_using_declarations(unit)]
    args.passed.mkdir(parents=True, exist_ok=True)
    due = [unit for unit in units if not (args.passed / unit.key(version)).exists()]
    print(f"clang-tidy: {len(due)} of {len(units)} units are new or have changed", flush=True)

    def passes(unit: Unit) -> bool:
        options = ["--quiet", f"--config-file={CHECKOUT}/.clang-tidy", f"--checks={unit.checks}"]
        # Without carets, Clang does not count the hidden warnings of system headers aloud.
        command = [program, *options, str(unit.source), "--", *unit.flags, "-fno-caret-diagnostics"]
        done = subprocess.run(command, cwd=args.build, capture_output=True, text=True)
        if done.returncode == 0:
            (args.passed / unit.key(version)).touch()
        else:
            print(done.stdout + done.stderr, end="", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(args.jobs) as pool:
        return int(not all(list(pool.map(passes, due))))


if __name__ == "__main__":
    sys.exit(main())
