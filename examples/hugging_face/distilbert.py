"""Quantizes DistilBERT for sentiment: python distilbert.py CALIBRATION.tsv EVALUATION.tsv

Both tables have the columns `sentence` and `label`, as those of SST-2 do.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

import requant

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INPUTS = ["input_ids", "attention_mask"]
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)


def read(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def batches(rows: list[dict[str, str]]) -> list[dict[str, NDArray[np.int64]]]:
    texts = [[row["sentence"] for row in rows[i : i + 4]] for i in range(0, len(rows), 4)]
    tokens = [tokenizer(text, padding=True, return_tensors="np") for text in texts]
    return [{name: batch[name] for name in INPUTS} for batch in tokens]


def accuracy(model: requant.Model, rows: list[dict[str, str]]) -> float:
    session = requant.Session(model)
    logits = np.concatenate([session.run(batch)["logits"] for batch in batches(rows)])
    return float(np.mean(logits.argmax(1) == [int(row["label"]) for row in rows]))


mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
torch.onnx.export(
    transformers.AutoModelForSequenceClassification.from_pretrained(NAME).eval(),
    (torch.ones_like(mask), mask),
    "distilbert.onnx",
    input_names=INPUTS,
    output_names=["logits"],
    dynamic_axes={name: {0: "batch", 1: "tokens"} for name in INPUTS},
    dynamo=False,
)

model = requant.load("distilbert.onnx")
int8 = requant.quantize(model, batches(read(sys.argv[1])))
int8.save("distilbert-int8-symbol.json")
rows = sorted(read(sys.argv[2]), key=lambda row: len(row["sentence"]))  # For less padding.
print(f"float accuracy: {accuracy(model, rows):.4f}\nint8 accuracy: {accuracy(int8, rows):.4f}")
