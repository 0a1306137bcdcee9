"""Quantizes ViT-B/16: python vit.py CALIBRATION_PICTURES OTHER_PICTURES"""

import sys

import torch
import transformers

import requant

network = transformers.AutoModelForImageClassification.from_pretrained(
    "google/vit-base-patch16-224"
)
torch.onnx.export(network.eval(), (torch.zeros(1, 3, 224, 224),), "vit.onnx", dynamo=False)

model = requant.load("vit.onnx")
int8 = requant.quantize(model, sys.argv[1], resize=(224, 224), mean=127.5, std=127.5)
int8.save("vit-int8-symbol.json")
check = requant.compare(model, int8, sys.argv[2], resize=(224, 224), mean=127.5, std=127.5)
(scores,) = check.outputs
print(f"SQNR in dB: {scores.sqnr_db:.1f}\nsame best class: {scores.agreement:.4f}")
