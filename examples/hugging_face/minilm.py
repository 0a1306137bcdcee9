"""Quantizes all-MiniLM-L6-v2: python minilm.py CALIBRATION.tsv PAIRS.tsv

The first table has sentences in its first column. The second has the columns `sentence1`,
`sentence2` and `score`, as those of STS-B do.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from scipy.stats import spearmanr

import requant

NAME = "Xenova/all-MiniLM-L6-v2"
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)


def columns(path: str) -> list[tuple[str, ...]]:
    with Path(path).open(encoding="utf-8") as table:
        rows = list(csv.reader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    return list(zip(*rows[1:], strict=True))


def batches(sentences: tuple[str, ...]) -> list[dict[str, NDArray[np.int64]]]:
    texts = [list(sentences[i : i + 4]) for i in range(0, len(sentences), 4)]
    return [dict(tokenizer(text, padding=True, return_tensors="np")) for text in texts]


def embed(session: requant.Session, sentences: tuple[str, ...]) -> NDArray[np.float64]:
    sums = [
        (session.run(batch)["last_hidden_state"] * batch["attention_mask"][..., None]).sum(1)
        for batch in batches(sentences)
    ]
    vectors = np.concatenate(sums)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


model = requant.load(hf_hub_download(NAME, "onnx/model.onnx"))
int8 = requant.quantize(model, batches(columns(sys.argv[1])[0]))
int8.save("minilm-int8-symbol.json")
first, second, scores = columns(sys.argv[2])
for label, session in [("float", requant.Session(model)), ("int8", requant.Session(int8))]:
    cosines = (embed(session, first) * embed(session, second)).sum(1)
    print(f"{label} correlation: {spearmanr(cosines, np.array(scores, float)).statistic:.4f}")
