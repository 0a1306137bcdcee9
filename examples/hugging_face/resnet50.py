"""Quantizes timm's ResNet-50: python resnet50.py CALIBRATION_PICTURES OTHER_PICTURES"""

import sys

import timm
import torch

import requant

network = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), "resnet50.onnx", dynamo=False)

model = requant.load("resnet50.onnx")
int8 = requant.quantize(model, sys.argv[1], preset="imagenet")
int8.save("resnet50-int8-symbol.json")
(scores,) = requant.compare(model, int8, sys.argv[2], preset="imagenet").outputs
print(f"SQNR in dB: {scores.sqnr_db:.1f}\nsame best class: {scores.agreement:.4f}")
