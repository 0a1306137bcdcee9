"""One tool's model in a process of its own. It answers each line of JSON with another.

A list asks for a turn, as in speed/worker.py. A name chooses what the turns time, or asks for a
measure of the results.
"""

import itertools
import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from decoders import files, runtimes
from harness.array import Array
from harness.machine import memory_mb, peak_memory_mb
from speed.worker import turn

PROMPT = 96
# More lengths than a session keeps plans for, so that each is new, as in a real text.
STEPS = 32
MODULES = {"requant": "requant", "ONNX Runtime": "onnxruntime", "llama.cpp": "llama_cpp"}


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


class Text:
    def __init__(self, tool: str, path: str, threads: int) -> None:
        kinds: dict[str, Callable[[Path, int], runtimes.Decoder]] = {
            "requant": runtimes.RequantDecoder,
            "ONNX Runtime": runtimes.OnnxRuntimeDecoder,
            "llama.cpp": runtimes.LlamaDecoder,
        }
        self._decoder = kinds[tool](Path(path), threads)
        self._windows = np.load(files.evaluation_ids())

    def job(self, name: str) -> Callable[[], object]:
        """A prompt, or a token with so many in the cache. "once 900" only runs up to there."""
        decoder, ids = self._decoder, self._windows.ravel()
        decoder.reset()
        if name == "prompt":

            def prompt() -> None:
                decoder.reset()
                decoder.append(ids[:PROMPT])

            return prompt
        cached = int(name.removeprefix("once "))
        for first in range(0, cached, PROMPT):
            decoder.append(ids[first : min(first + PROMPT, cached)])
        if name.startswith("once "):
            decoder.append(ids[cached:][:1])
            return decoder.reset
        decoder.mark()

        def token() -> None:
            if decoder.length == cached + STEPS:
                decoder.rewind()
            decoder.append(ids[decoder.length :][:1])

        return token

    def results(self) -> float:
        """The mean KL divergence from float."""
        divergences = []
        for ids, logits in zip(self._windows, np.load(files.float_logits(), "r"), strict=False):
            expected, actual = log_softmax(logits), log_softmax(self._decoder.score(ids))
            divergences.append((np.exp(expected) * (expected - actual)).sum(-1).mean())
        return float(np.mean(divergences))


class Speech:
    def __init__(self, tool: str, form: str, threads: int) -> None:
        kind = runtimes.RequantSession if tool == "requant" else runtimes.OnnxRuntimeSession
        self._model = runtimes.Transcriber(kind, *files.speech_model(tool, form), threads)
        self._features = np.load(files.clips("evaluation"))["features"]

    def _transcribe(self, features: Array) -> list[int]:
        return self._model.decode(self._model.encode(features))

    def job(self, name: str) -> Callable[[], object]:
        clips = itertools.cycle(self._features)
        return lambda: self._transcribe(next(clips))

    def results(self) -> list[list[int]]:
        return [self._transcribe(features) for features in self._features]


def main(task: str, tool: str, form: str, threads: str) -> None:
    # The tools print to the standard output too.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    import_module(MODULES[tool])
    before_mb = memory_mb()
    model = Text(tool, form, int(threads)) if task == "text" else Speech(tool, form, int(threads))
    answer: dict[str, Any] = {}
    while True:
        print(json.dumps(answer | {"peak_mb": peak_memory_mb() - before_mb}), file=answers)
        if not (line := sys.stdin.readline()):
            return
        request = json.loads(line)
        if request == "results":
            answer = {"results": model.results()}
        elif isinstance(request, str):
            job, answer = model.job(request), {}
        else:
            answer = {"ms": turn(job, *request)}


if __name__ == "__main__":
    main(*sys.argv[1:])
