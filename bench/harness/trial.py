"""One model, quantized by both tools on the same samples and scored on others."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from harness import native_mxnet
from harness.array import Array
from harness.checkpoint import Checkpoint
from harness.inference import predict
from harness.locations import made_once, model_cache
from harness.machine import describe_cpu
from harness.models import TrainedModel
from harness.mxnet_int8 import quantize_with_mxnet, quantize_without_sum_fusion
from harness.program import Program


@dataclass(frozen=True)
class Quantized:
    symbol_file: Path
    scores: Array  # on the evaluation samples


class Trial:
    """Works each result out when it is first asked for, and keeps its files in `folder`."""

    def __init__(
        self, program: Program, model: TrainedModel, folder: Path, calibration: int, evaluation: int
    ) -> None:
        self.program = program
        self.model = model
        self.folder = folder
        self.checkpoint: Checkpoint = model.checkpoint()
        self.calibration = model.samples("calibration", calibration).data
        self.evaluation = model.samples("evaluation", evaluation)
        self.reports: dict[str, dict[str, Any]] = {}  # what `requant quantize` said, by method
        self._results: dict[tuple[str, ...], Quantized] = {}

    @cached_property
    def float_scores(self) -> Array:
        """MXNet's, so that both tools are measured against something that is not ours."""
        return self.checkpoint.predict(self.evaluation.data)

    @cached_property
    def float_bytes(self) -> int:
        return sum(4 * int(array.size) for array in self.checkpoint.params.values())

    def by_requant(self, method: str = "default") -> Quantized:
        key = ("requant", method)
        if key not in self._results:
            samples = self.folder / "calibration.npy"
            np.save(samples, self.calibration)
            target = self._symbol_file(key)
            flags = ["--allow-damage", *([] if method == "default" else ["--method", method])]
            self.reports[method] = self.program.json(
                "quantize", *self.model.arguments(), "--calib", samples, *flags, "-o", target
            )
            scores = predict(self.program, target, samples=self.evaluation.data)
            self._results[key] = Quantized(target, scores)
        return self._results[key]

    def by_mxnet(self, method: str, granularity: str) -> Array:
        """Its scores. They take long and owe nothing to requant, so the user's cache keeps them."""
        fuse = self.model.mxnet_can_fuse_sums
        quantize = quantize_with_mxnet if fuse else quantize_without_sum_fusion

        def make(path: Path) -> None:
            int8 = quantize(self.checkpoint, self.calibration, method, granularity)
            target = int8.save(self._symbol_file(("mxnet", method, granularity)))
            np.save(path, native_mxnet.predict(target, self.evaluation.data))

        name = f"{self.model.name}-{method}-{granularity}-{self._fingerprint}.npy"
        scores: Array = np.load(made_once(model_cache() / "mxnet-scores" / name, make))
        return scores

    @cached_property
    def _fingerprint(self) -> str:
        """Of all that MXNet's scores depend on."""
        digest = hashlib.sha256(f"{mx.__version__} {describe_cpu()}".encode())
        for file in [*self.model.files(), *sorted(Path(__file__).parent.glob("*.py"))]:
            digest.update(file.read_bytes())
        digest.update(self.calibration.tobytes() + self.evaluation.data.tobytes())
        return digest.hexdigest()[:16]

    def _symbol_file(self, key: tuple[str, ...]) -> Path:
        return self.folder / f"{'-'.join(key)}-symbol.json"
