"""One model, quantized by every tool on the same samples and run on others."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

import requant
from accuracy import onnx_peers
from accuracy.cases import Case
from accuracy.samples import Feed
from accuracy.store import digest, digest_of_feeds, joined, load_outputs, stored
from harness.array import Array
from harness.locations import CHECKOUT, UnavailableError

PEERS = ("ONNX Runtime", "NNCF", "MXNet")
MXNET_VERSION = "1.9.1"


class PeerError(Exception):
    """A peer cannot quantize or run the model."""


@dataclass(frozen=True)
class Evaluation:
    feeds: list[Feed]
    labels: Array | None
    key: str


class Contest:
    def __init__(self, case: Case, calibration: int, mxnet_python: Path | None) -> None:
        self.case = case
        self.files = case.files()
        self.is_mxnet = len(self.files) == 2
        self.calibration = case.samples("calibration", calibration).feeds
        self.mxnet_python = mxnet_python
        self._model_key = digest(file.read_bytes() for file in self.files)
        self._calibration_key = digest_of_feeds(self.calibration)

    def evaluation(self, count: int) -> Evaluation:
        samples = self.case.samples("evaluation", count)
        return Evaluation(samples.feeds, samples.labels, digest_of_feeds(samples.feeds))

    # ---- requant ----

    @cached_property
    def model(self) -> requant.Model:
        if not self.is_mxnet:
            return requant.load(self.files[0])
        shapes = {name: array.shape for name, array in self.calibration[0].items()}
        symbol, params = self.files
        return requant.load(symbol, params=params, shapes=shapes, outputs=self.case.output or ())

    @cached_property
    def int8(self) -> requant.Model:
        return requant.quantize(self.model, iter(self.calibration))

    def by_requant(self, data: Evaluation, without: str | None = None) -> list[Array]:
        """With the defaults, or without one of their techniques."""
        calibration = iter(self.calibration)
        session = requant.Session(
            requant.quantize(self.model, calibration, disable=without) if without else self.int8
        )
        return joined(list(session.run(feed).values()) for feed in data.feeds)

    def milliseconds(self) -> list[float]:
        """The least processor time of a run on one thread: default, naive and float."""
        naive = requant.quantize(self.model, iter(self.calibration), method="naive")
        sessions = [requant.Session(model, threads=1) for model in (self.int8, naive, self.model)]
        rounds: list[list[float]] = []
        while len(rounds) < 7 or (len(rounds) < 300 and np.sum(rounds) < 1):
            rounds.append([])
            for session in sessions:
                # Otherwise the one that follows the float model alone finds the caches cold.
                session.run(self.calibration[0])
                start = time.thread_time()
                session.run(self.calibration[0])
                rounds[-1].append(time.thread_time() - start)
        return list(1000 * np.min(rounds, axis=0))

    # ---- The others ----

    def in_float(self, data: Evaluation) -> list[Array]:
        """By the runtime of the file's own format, so that the reference is not ours."""

        def make(path: Path) -> None:
            if self.is_mxnet:
                self._run_mxnet("float", data, path)
            else:
                np.savez(path, *onnx_peers.run(self.files[0], data.feeds))

        runtime = MXNET_VERSION if self.is_mxnet else version("onnxruntime")
        key = [self._model_key, runtime, data.key]
        return load_outputs(stored(f"{self.case.name}-float.npz", key, make))

    def methods(self, peer: str) -> list[str]:
        if peer == "ONNX Runtime":
            return ["MinMax", "Entropy", "Percentile"] + ["dynamic"] * self.case.is_transformer
        if peer == "NNCF":
            return ["mixed"] if self.case.is_transformer else ["mixed", "performance"]
        if not self.is_mxnet and not self.case.resnet_depth:
            return []
        # The granularity reaches only FullyConnected.
        has_dense = not self.is_mxnet or "FullyConnected" in self.files[0].read_text()
        grains = ["tensor-wise"] + ["channel-wise"] * has_dense
        return [f"{method}, {grain}" for method in ("naive", "entropy") for grain in grains]

    def by_peer(self, peer: str, method: str, data: Evaluation) -> list[Array] | None:
        """Nothing if the peer fails, which is remembered too."""
        tools = [MXNET_VERSION] if peer == "MXNet" else [version("onnxruntime"), version("nncf")]
        key = [self._model_key, self._calibration_key, peer, method, *tools]

        def make(path: Path) -> None:
            try:
                if peer == "MXNet":
                    self._run_mxnet(method, data, path)
                else:
                    np.savez(path, *self._run_onnx_peer(peer, method, key, data))
            except PeerError as error:
                print(f"{self.case.name}: {peer} fails with {method}: {error}", file=sys.stderr)
                np.savez(path)

        return load_outputs(stored(f"{self.case.name}.npz", [*key, data.key], make)) or None

    def _run_onnx_peer(
        self, peer: str, method: str, key: list[str], data: Evaluation
    ) -> list[Array]:
        def prepare(path: Path) -> None:
            if self.is_mxnet:
                self.model.save(path)
            onnx_peers.prepare(path if self.is_mxnet else self.files[0], path)

        def make(path: Path) -> None:
            is_nncf = peer == "NNCF"
            tool = (
                onnx_peers.quantize_with_nncf if is_nncf else onnx_peers.quantize_with_onnxruntime
            )
            tool(source, path, self.calibration, method, self.case.is_transformer)

        source_key = [self._model_key, self._calibration_key, version("onnxruntime")]
        source = stored(f"{self.case.name}-float.onnx", source_key, prepare)
        try:
            return onnx_peers.run(stored(f"{self.case.name}.onnx", key, make), data.feeds)
        except (OSError, MemoryError, ImportError):
            raise  # The machine's fault, not the peer's.
        except Exception as error:
            raise PeerError(f"{error!r:.300}") from error

    def _run_mxnet(self, method: str, data: Evaluation, outputs: Path) -> None:
        if self.mxnet_python is None:
            raise UnavailableError("needs --mxnet-python")
        inputs = [outputs.with_name("calibration.npz"), outputs.with_name("evaluation.npz")]
        for path, feeds in zip(inputs, (self.calibration, data.feeds), strict=True):
            stacked = {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
            np.savez(path, allow_pickle=False, **stacked)
        # With its additions fused, MXNet turns some models into noise.
        switch = "0" if self.case.mxnet_can_fuse_sums else "1"
        result = subprocess.run(
            [
                self.mxnet_python,
                "-m",
                "accuracy.mxnet_worker",
                self.case.name,
                method,
                *inputs,
                outputs,
            ],
            cwd=CHECKOUT / "bench",
            env={**os.environ, "MXNET_DISABLE_MKLDNN_FUSE_CONV_SUM": switch},
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise PeerError(result.stderr.strip()[-300:])
