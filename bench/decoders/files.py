"""The exported, converted and quantized models and their samples, each made once."""

import csv
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from decoders import runtimes
from harness.array import Array
from harness.locations import made_once, model_cache, shared_data
from harness.speech import RATE, spoken

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
FOLDER = model_cache() / "decoders"
WINDOW = 128
CLIPS = 16


def _once(name: str, make: Callable[[Path], object]) -> Path:
    if not (FOLDER / name).exists():
        print(f"making {FOLDER / name}", file=sys.stderr)
    return made_once(FOLDER / name, make)


def forget_ours() -> None:
    for folder in FOLDER.glob("*-requant-*"):
        shutil.rmtree(folder)


def _exported(name: str, repository: str, task: str) -> Path:
    command = [str(Path(sys.executable).with_name("optimum-cli")), "export", "onnx"]
    command += ["--model", repository, "--task", f"{task}-with-past"]
    return _once(name, lambda path: subprocess.run([*command, path], stdout=sys.stderr, check=True))


def smollm() -> Path:
    return _exported("smollm", SMOLLM, "text-generation")


def whisper() -> Path:
    return _exported("whisper", WHISPER, "automatic-speech-recognition")


def _column(table: str, column: str) -> list[str]:
    with shared_data(f"text/{table}.tsv").open() as file:
        return [row[column] for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]


def _windows(table: str, column: str, count: int) -> Array:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(smollm() / "tokenizer.json"))
    ids = np.array(tokenizer.encode(" ".join(_column(table, column))).ids)
    rows = ids[: len(ids) // WINDOW * WINDOW].reshape(-1, WINDOW)
    return np.asarray(rows[np.linspace(0, len(rows) - 1, count).astype(int)])


def calibration_ids() -> Path:
    return _once("calibration.npy", lambda to: np.save(to, _windows("stsb_dev", "sentence1", 32)))


def evaluation_ids() -> Path:
    return _once("evaluation.npy", lambda to: np.save(to, _windows("sst2_dev", "sentence", 8)))


def float_logits() -> Path:
    """For the first half of the evaluation ids."""

    def make(path: Path) -> None:
        decoder = runtimes.OnnxRuntimeDecoder(smollm() / "model.onnx", threads=0)
        np.save(path, [decoder.score(ids) for ids in np.load(evaluation_ids())[:4]])

    return _once("logits.npy", make)


def _quantize_dynamic(source: Path, target: Path) -> None:
    from onnxruntime import quantization

    # Its dynamic convolution is slower than its float one.
    quantization.quantize_dynamic(
        source, target, ["Gather", "MatMul"], extra_options={"EnableSubgraph": True}
    )


def language_model(tool: str, form: str) -> Path:
    """The form is int8, or for requant int4, or for llama.cpp one of its types."""
    if tool == "llama.cpp":
        from decoders.gguf_file import convert, quantize

        exact = _once("smollm-f32.gguf", lambda path: convert(SMOLLM, path))
        return _once(f"smollm-{form}.gguf", lambda path: quantize(exact, form, path))
    source = smollm() / "model.onnx"
    if tool == "ONNX Runtime":
        return _once("smollm-dynamic.onnx", lambda path: _quantize_dynamic(source, path))

    def make(folder: Path) -> None:
        import requant

        folder.mkdir()
        requant.quantize(
            requant.load(source),
            calibration_ids(),
            weight_bits=4 if form == "int4" else 8,
            output=folder / "model-symbol.json",
        )

    return _once(f"smollm-requant-{form}", make) / "model-symbol.json"


def clips(split: str) -> Path:
    """Sentences of STS-B, and Whisper's features of their sound. The two splits share none."""

    def make(path: Path) -> None:
        import transformers

        plain = re.compile(r"[A-Z][a-z ,]{30,70}\.")
        fitting = list(dict.fromkeys(filter(plain.fullmatch, _column("stsb_dev", "sentence2"))))
        spread = fitting[:: len(fitting) // (2 * CLIPS)]
        sentences = spread[split == "evaluation" :: 2][:CLIPS]
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(whisper())
        features = extractor([spoken(text) for text in sentences], sampling_rate=RATE)
        np.savez(path, sentences=sentences, features=features["input_features"])

    return _once(f"{split}-clips.npz", make)


def speech_model(tool: str, form: str) -> tuple[Path, Path]:
    """The encoder and the decoder. The form is int8 or float."""
    names = ("encoder_model", "decoder_model_merged")
    encoder, decoder = (whisper() / f"{name}.onnx" for name in names)
    if form == "float":
        return encoder, decoder
    if tool == "ONNX Runtime":
        return (
            _once("whisper-encoder-dynamic.onnx", lambda path: _quantize_dynamic(encoder, path)),
            _once("whisper-decoder-dynamic.onnx", lambda path: _quantize_dynamic(decoder, path)),
        )

    def make(folder: Path) -> None:
        import requant

        folder.mkdir()
        features = np.load(clips("calibration"))["features"][:10]
        requant.quantize(requant.load(encoder), features, output=folder / "encoder-symbol.json")
        exact = runtimes.Transcriber(runtimes.OnnxRuntimeSession, encoder, decoder, threads=0)
        feeds = []
        for clip in features:
            states = exact.encode(clip)
            ids = np.array([runtimes.WHISPER_PROMPT + exact.decode(states)])
            feeds.append({"input_ids": ids, "encoder_hidden_states": states})
        requant.quantize(requant.load(decoder), feeds, output=folder / "decoder-symbol.json")

    folder = _once("whisper-requant-int8", make)
    return folder / "encoder-symbol.json", folder / "decoder-symbol.json"
