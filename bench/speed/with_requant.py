"""requant, with the defaults of `quantize` and the samples of the accuracy benchmark."""

from pathlib import Path

import requant
from speed.folder import Feed, Folder, Run, model_in

CALIBRATION = 32


def make(_recipe: str, folder: Folder, target: Path) -> None:
    from speed.models import MODELS

    feeds = MODELS[folder.name].samples("calibration", CALIBRATION).feeds
    requant.quantize(requant.load(folder.original), iter(feeds)).save(target / "model-symbol.json")


def load(files: Path, _option: str, feed: Feed, threads: int) -> Run:
    session = requant.Session(requant.load(model_in(files)), threads=threads)
    return lambda: next(iter(session.run(feed).values()))
