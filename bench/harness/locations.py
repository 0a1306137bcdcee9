"""Where the checkout, the outside data and the cache are."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


class UnavailableError(Exception):
    """Data from outside the repository is not on this machine, and cannot be fetched."""


def shared_data(relative: str) -> Path:
    """A file or folder of other people's models and pictures, kept beside the checkout."""
    path = CHECKOUT.parent / "shared" / "data" / relative
    if not path.exists():
        raise UnavailableError(f"needs {path}")
    return path


def model_cache() -> Path:
    """The folder for models that are made once from downloaded weights."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "requant" / "models"


def made_once(target: Path, make: Callable[[Path], object]) -> Path:
    """The file or folder that `make` writes, or wrote in an earlier run."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted run leaves nothing half-written.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            make(path := Path(scratch, target.name))
            path.replace(target)
    return target
