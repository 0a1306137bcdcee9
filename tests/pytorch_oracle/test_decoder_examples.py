"""The scripts in examples/decoders, on models that look their next token up in a table."""

import runpy
import sys

import numpy as np
import onnx
import pytest
import transformers
from onnx import helper, numpy_helper
from scipy.io import wavfile

from harness import hub
from harness.locations import CHECKOUT

FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


def save(path, nodes, inputs, outputs, constants):
    graph = helper.make_graph(
        [helper.make_node(op, ins.split(), [out], **attrs) for op, ins, out, attrs in nodes],
        path.stem,
        [helper.make_tensor_value_info(name, *info) for name, info in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def reciter(path, text, start, vocabulary, more_inputs):
    """It says `text` after `start` tokens, but only if its cache holds exactly what came before."""
    nodes = [
        ("Cast", "input_ids", "values", {"to": FLOAT}),
        ("Unsqueeze", "values axes", "new", {}),
        ("Concat", "past_key_values.0.key new", "present.0.key", {"axis": 2}),
        ("ReduceSum", "present.0.key others", "sum", {"keepdims": 0}),
        ("Equal", "sum sums", "is_due", {}),
        ("Cast", "is_due", "due", {"to": FLOAT}),
        ("MatMul", "due words", "logits", {}),
    ]
    constants = {
        "axes": [1, 3],
        "others": [1, 2],
        "sums": np.float32(sum(start) + np.cumsum([0, *text[:-1]]))[None, None],
        "words": np.float32(np.arange(vocabulary) == np.array(text)[:, None]),
    }
    inputs = {
        "input_ids": (INT64, ["batch", "tokens"]),
        "past_key_values.0.key": (FLOAT, ["batch", 1, "past", 1]),
    }
    return save(path, nodes, inputs | more_inputs, ["logits", "present.0.key"], constants)


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(CHECKOUT / "examples/decoders" / name))
        return capsys.readouterr().out

    return run


def test_generate(run_example, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = hub.tokenizer(name)
    chat = [{"role": "user", "content": "Which city?"}]
    start = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    text = tokenizer.encode("It is Paris.<|im_end|> And no more.")
    more = {name: (INT64, ["batch", name]) for name in ("attention_mask", "position_ids")}
    model = reciter(tmp_path / "model.onnx", text, start, len(tokenizer), more)
    assert run_example("generate.py", name, model, "Which city?") == "It is Paris.\n"


def test_transcribe(run_example, tmp_path):
    name = "openai/whisper-tiny"
    hub.downloaded(name, lambda: transformers.WhisperProcessor.from_pretrained(name))
    tokenizer = hub.tokenizer(name)
    encoder = save(
        tmp_path / "encoder.onnx",
        [("Transpose", "input_features", "last_hidden_state", {"perm": [0, 2, 1]})],
        {"input_features": (FLOAT, ["batch", 80, 3000])},
        ["last_hidden_state"],
        {},
    )
    text = tokenizer.encode(" Good morning.<|endoftext|> And no more.", add_special_tokens=False)
    more = {"encoder_hidden_states": (FLOAT, ["batch", 3000, 80]), "use_cache_branch": (BOOL, [1])}
    start = [50258, 50259, 50359, 50363]
    decoder = reciter(tmp_path / "decoder.onnx", text, start, len(tokenizer), more)
    wavfile.write(sound := tmp_path / "sound.wav", 22050, np.ones((2205, 2), np.int16))
    assert run_example("transcribe.py", name, encoder, decoder, sound) == "Good morning.\n"
