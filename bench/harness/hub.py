"""ONNX files of public models from Hugging Face, made once and kept in the user's cache."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.locations import UnavailableError, made_once, model_cache

RESNET18 = "timm/resnet18.a1_in1k"
RESNET50 = "timm/resnet50.a1_in1k"
EFFICIENTNET = "timm/efficientnet_b0.ra_in1k"
MOBILENET_V3_SMALL = "timm/mobilenetv3_small_100.lamb_in1k"
MOBILENET_V3_LARGE = "timm/mobilenetv3_large_100.ra_in1k"
MOBILENET_V2 = "timm/mobilenetv2_100.ra_in1k"
EFFICIENTNET_V2 = "timm/tf_efficientnetv2_b0.in1k"
DEIT = "timm/deit_tiny_patch16_224.fb_in1k"
CONVNEXT = "timm/convnext_tiny.fb_in1k"
WAV2VEC2 = "facebook/wav2vec2-base-960h"
VIT = "google/vit-base-patch16-224"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "Xenova/all-MiniLM-L6-v2"


def downloaded(repository: str, fetch: Callable[[], Any]) -> Any:
    try:
        return fetch()
    except OSError as error:
        raise UnavailableError(f"needs {repository} from huggingface.co: {error}") from error


def export(module: Any, inputs: dict[str, Any], axes: dict[int, str], path: Path) -> None:
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_axes={**dict.fromkeys(inputs, axes), "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def export_classifier(repository: str, path: Path) -> None:
    import timm
    import torch
    import transformers

    if repository == DISTILBERT:
        module = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
        mask = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]])
        text = {"input_ids": torch.ones_like(mask), "attention_mask": mask}
        export(module, text, {0: "batch", 1: "tokens"}, path)
        return
    if repository == WAV2VEC2:
        module = transformers.AutoModelForCTC.from_pretrained(repository)
        export(module, {"input_values": torch.zeros(1, 16000)}, {0: "batch", 1: "samples"}, path)
        return
    if repository.startswith("timm/"):
        module = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    else:
        module = transformers.AutoModelForImageClassification.from_pretrained(repository)
    export(module, {"pixel_values": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, path)


def onnx_file(repository: str) -> Path:
    if repository == MINILM:
        from huggingface_hub import hf_hub_download

        return Path(downloaded(repository, lambda: hf_hub_download(repository, "onnx/model.onnx")))
    target = model_cache() / f"{repository.split('/')[1]}.onnx"
    return made_once(
        target, lambda path: downloaded(repository, lambda: export_classifier(repository, path))
    )


def tokenizer(repository: str) -> Any:
    import transformers

    return downloaded(repository, lambda: transformers.AutoTokenizer.from_pretrained(repository))
