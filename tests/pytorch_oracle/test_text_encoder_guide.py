"""The Python of docs/guides/text-encoder.md, on the real model."""

import re

import numpy as np

import requant
from harness import hub
from manual import Use, blocks


def test_it_prints_what_the_page_says(tmp_path, monkeypatch, capsys):
    hub.onnx_file(hub.MINILM)  # Skips without the hub.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sentences.txt").write_text("a fine film\nlong, and far too slow\n" * 3)
    preparing, running = blocks(Use.ENCODER)

    exec(preparing.text, made := {})
    model = requant.load("minilm.onnx")
    assert requant.compare(model, model, "batches").samples == 6
    requant.quantize(model, method="none").save("minilm-int8-symbol.json")  # Quicker than `auto`.
    exec(running.text, made)

    def numbers(text):
        return [float(x) for x in re.findall(r"-?\d\.\d+", text)]

    promised = numbers(running.text.split("# ")[-1])
    assert len(promised) == 2
    np.testing.assert_allclose(numbers(capsys.readouterr().out), promised, atol=0.04)
