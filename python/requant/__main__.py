"""The `requant` command: hands the process over to the program that the package holds."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from requant import _core


def main() -> NoReturn:
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(Path(_core.__file__).parent / "bin" / "requant", ["requant", *sys.argv[1:]])


if __name__ == "__main__":
    main()
