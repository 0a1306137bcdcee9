"""Times SmolLM2-135M and Whisper tiny beside ONNX Runtime and llama.cpp.

All model files are made once and kept, ours too.
"""

import argparse
import contextlib
import os
import re
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from decoders import files
from harness.machine import describe_cpu
from harness.markdown import print_header, print_row
from speed.race import Effort, Worker, race

TEXT = [
    ("requant", "int8"),
    ("requant", "int4"),
    ("ONNX Runtime", "int8"),
    ("llama.cpp", "Q8_0"),
    ("llama.cpp", "Q4_0"),
]
SPEECH = [("requant", "int8"), ("ONNX Runtime", "int8"), ("ONNX Runtime", "float")]


@contextlib.contextmanager
def started(
    task: str, models: Mapping[str, tuple[str, str]], threads: int
) -> Iterator[dict[str, Worker]]:
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, model in models.items():
            command = [sys.executable, "-m", "decoders.worker", task, *model, str(threads)]
            workers[name] = stack.enter_context(contextlib.closing(Worker(command, environment)))
        yield workers


def milliseconds(workers: Mapping[str, Worker], job: str, effort: Effort) -> dict[str, float]:
    for worker in workers.values():
        worker.ask(job)
    return {name: statistics.median(times) for name, times in race(workers, effort).items()}


def file_mb(path: Path) -> float:
    parts = path.parent.iterdir() if path.suffix == ".json" else [path]
    return sum(part.stat().st_size for part in parts) / 2**20


def time_text(models: Sequence[tuple[str, str]], options: argparse.Namespace) -> None:
    paths = {f"{tool} {form}": (tool, files.language_model(tool, form)) for tool, form in models}
    files.float_logits()
    print("\nSmolLM2-135M. Times are in ms, and sizes in MiB.\n")
    print_header(
        *("threads", "model", "token, 16 cached", "token, 900 cached", "prompt of 96"),
        *("file", "peak, 16 cached", "peak, 900 cached", "KL"),
    )
    given = {name: (tool, str(path)) for name, (tool, path) in paths.items()}
    tokens, prompts = Effort(options.rounds, 0.15, 5), Effort(options.rounds, 0.1)
    for threads in options.threads:
        with started("text", given, threads) as workers:
            # First, since the timing keeps a second cache to go back to.
            peaks = {
                name: [worker.ask(f"once {cached}")["peak_mb"] for cached in (16, 900)]
                for name, worker in workers.items()
            }
            short = milliseconds(workers, "16", tokens)
            prompt = milliseconds(workers, "prompt", prompts)
            long = milliseconds(workers, "900", tokens)
            for name, worker in workers.items():
                times = [f"{each[name]:.1f}" for each in (short, long, prompt)]
                sizes = [round(x) for x in (file_mb(paths[name][1]), *peaks[name])]
                is_last = threads == options.threads[-1]
                divergence = f"{worker.ask('results')['results']:.3f}" if is_last else ""
                print_row([threads, name, *times, *sizes, divergence])


def word_errors(expected: str, actual: str) -> tuple[int, int]:
    """Levenshtein's distance in words, without case and punctuation, and the words expected."""
    wanted, found = (re.findall(r"[\w']+", text.lower()) for text in (expected, actual))
    distances = list(range(len(found) + 1))
    for row, word in enumerate(wanted, 1):
        above, distances = distances, [row]
        for col, other in enumerate(found):
            distances.append(
                min(above[col] + (word != other), above[col + 1] + 1, distances[-1] + 1)
            )
    return distances[-1], len(wanted)


def word_error_rate(worker: Worker) -> str:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(files.whisper() / "tokenizer.json"))
    texts = tokenizer.decode_batch(worker.ask("results")["results"])
    sentences = np.load(files.clips("evaluation"))["sentences"]
    errors, words = np.sum(list(map(word_errors, sentences, texts)), axis=0)
    return f"{errors / words:.1%} ({errors} of {words})"


def time_speech(models: Sequence[tuple[str, str]], options: argparse.Namespace) -> None:
    files.clips("evaluation")
    for model in models:
        files.speech_model(*model)
    print("\nWhisper tiny, from the features of a sentence that espeak-ng speaks to its text.\n")
    print_header("threads", "model", "ms", "word error rate")
    for threads in options.threads:
        with started("speech", {" ".join(model): model for model in models}, threads) as workers:
            times = milliseconds(workers, "clips", Effort(options.rounds, 0))
            for name, worker in workers.items():
                rate = word_error_rate(worker) if threads == options.threads[-1] else ""
                print_row([threads, name, round(times[name]), rate])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench decoders", description=__doc__)
    parser.add_argument(
        "--tasks", nargs="+", choices=["text", "speech"], default=["text", "speech"]
    )
    parser.add_argument("--only", default="", help="a pattern for the models, such as 'llama|int4'")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quantize-again", action="store_true", help="make our models anew")
    options = parser.parse_args()
    if options.quantize_again:
        files.forget_ours()
    print(describe_cpu())
    for task, models, time in [("text", TEXT, time_text), ("speech", SPEECH, time_speech)]:
        chosen = [model for model in models if re.search(options.only, " ".join(model))]
        if task in options.tasks and chosen:
            time(chosen, options)


if __name__ == "__main__":
    main()
