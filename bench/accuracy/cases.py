"""The models, with the inputs that they were trained for. The small ones come first."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accuracy.samples import Feed, Source, changed, named, photographs, sentences, speech
from harness import datasets, hub
from harness.locations import shared_data


@dataclass(frozen=True)
class Case:
    name: str
    files: Callable[[], list[Path]]  # an ONNX file, or MXNet's symbol and parameters
    samples: Source
    output: str | None = None  # where a graph that was saved for training is cut
    is_transformer: bool = False
    has_accuracy: bool = False  # whether it is in the table of accuracy
    resnet_depth: int | None = None  # for an ONNX file whose weights MXNet can have too
    mxnet_can_fuse_sums: bool = True


def mxnet(folder: str) -> Callable[[], list[Path]]:
    def files() -> list[Path]:
        path = shared_data(f"mxnet/pretrained/{folder}")
        return [*path.glob("*.json"), *path.glob("*.params")]

    return files


def onnx(stem: str) -> Callable[[], list[Path]]:
    return lambda: [shared_data(f"onnx/{stem}.onnx")]


def from_hub(repository: str) -> Callable[[], list[Path]]:
    return lambda: [hub.onnx_file(repository)]


def as_rows(feed: Feed) -> Feed:
    return {"data": feed["data"][0] * 255}


def with_zero_states(feed: Feed) -> Feed:
    states = [f"l{layer}_init_{state}" for layer in range(4) for state in "hc"]
    return feed | {name: np.zeros((1, 100), np.float32) for name in states}


def with_template(feed: Feed) -> Feed:
    """The tracker looks for the middle of the picture."""
    return feed | {"template": feed["search"][..., 64:192, 64:192].copy()}


MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
DIGITS = named("data", datasets.mnist)
CIFAR = named("data", datasets.cifar_sized)
IMAGENET = named("pixel_values", datasets.imagenet)
TOKENS = ["input_ids", "attention_mask"]

CASES = {
    case.name: case
    for case in [
        Case("lenet_2015", mxnet("mnist_lenet_2015"), DIGITS),
        Case("lenet_small", mxnet("mnist_lenet_small"), DIGITS),
        Case("mnist_cnn", onnx("mnist-8"), named("Input3", datasets.mnist)),
        Case("mnist_lstm", mxnet("mnist_lstm_fused"), changed(DIGITS, as_rows)),
        Case("mtcnn_det1", mxnet("mtcnn_det1"), photographs("data", (48, 48), "BGR", 127.5, 128)),
        Case("mtcnn_det3", mxnet("mtcnn_det3"), photographs("data", (48, 48), "BGR", 127.5, 128)),
        Case("cifar_resnet20_v1", mxnet("cifar_resnet20_v1"), CIFAR),
        Case("cifar_resnet20_v2", mxnet("cifar_resnet20_v2"), CIFAR, mxnet_can_fuse_sums=False),
        Case("sr_ees", mxnet("sr_ees_2x"), photographs("data", (64, 64), "L", std=255)),
        Case("vww", onnx("vww_mobilenetv1_float"), photographs("input_1", (96, 96), std=255)),
        Case(
            "ppocr", onnx("ppocr_mobile_v2_cls"), photographs("x", (48, 192), "BGR", 127.5, 127.5)
        ),
        Case(
            "captcha",
            mxnet("captcha_crnn_ctc"),
            changed(photographs("data", (80, 32), "L", std=255), with_zero_states),
            output="pred_fc_output",
        ),
        Case("mobileface", mxnet("mobileface_id_v3"), photographs("data", (112, 112), "BGR")),
        Case(
            "mobilenet05",
            mxnet("imagenet_mobilenet05_int8w"),
            named("data", datasets.imagenet),
            has_accuracy=True,
        ),
        Case(
            "pose", mxnet("pose_ultralight_nano"), photographs("data", (256, 192), "RGB", MEAN, STD)
        ),
        Case(
            "ultraface", onnx("ultraface_rfb320"), photographs("input", (240, 320), "RGB", 127, 128)
        ),
        Case("yunet", onnx("yunet_n_320"), photographs("input", (320, 320), "BGR")),
        Case("lffd", mxnet("lffd_plate_small"), photographs("data", (256, 256), "BGR")),
        Case(
            "vittrack",
            onnx("vittrack"),
            changed(photographs("search", (256, 256), "RGB", MEAN, STD), with_template),
            is_transformer=True,
        ),
        Case(
            "super_resolution",
            onnx("super-resolution-10"),
            photographs("input", (224, 224), "L", std=255),
        ),
        Case(
            "minilm",
            from_hub(hub.MINILM),
            sentences(hub.MINILM, [*TOKENS, "token_type_ids"]),
            is_transformer=True,
        ),
        Case("resnet18", from_hub(hub.RESNET18), IMAGENET, has_accuracy=True, resnet_depth=18),
        Case(
            "distilbert",
            from_hub(hub.DISTILBERT),
            sentences(hub.DISTILBERT, TOKENS),
            is_transformer=True,
            has_accuracy=True,
        ),
        Case("resnet50", from_hub(hub.RESNET50), IMAGENET, has_accuracy=True, resnet_depth=50),
        Case("vit", from_hub(hub.VIT), IMAGENET, is_transformer=True, has_accuracy=True),
        Case("mobilenet_v3_small", from_hub(hub.MOBILENET_V3_SMALL), IMAGENET, has_accuracy=True),
        Case("mobilenet_v3_large", from_hub(hub.MOBILENET_V3_LARGE), IMAGENET, has_accuracy=True),
        Case("efficientnet", from_hub(hub.EFFICIENTNET), IMAGENET, has_accuracy=True),
        Case("convnext", from_hub(hub.CONVNEXT), IMAGENET, has_accuracy=True),
        Case("wav2vec2", from_hub(hub.WAV2VEC2), speech("input_values"), is_transformer=True),
        Case("mobilenet_v2_100", from_hub(hub.MOBILENET_V2), IMAGENET, has_accuracy=True),
        Case("efficientnet_v2", from_hub(hub.EFFICIENTNET_V2), IMAGENET, has_accuracy=True),
        Case("deit", from_hub(hub.DEIT), IMAGENET, is_transformer=True, has_accuracy=True),
    ]
}

# No rule or constant of `auto` was chosen by looking at these.
NOT_TUNED_ON = (
    "minilm",
    "distilbert",
    "resnet50",
    "vit",
    "mobilenet_v2_100",
    "efficientnet_v2",
    "deit",
)
