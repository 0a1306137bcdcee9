"""Every trained convolutional model, with small samples, quantized and run by either tool."""

import json
from functools import cache

import mxnet as mx
import numpy as np
from mxnet.contrib import quantization
from PIL import Image

from harness import datasets, native_mxnet
from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from harness.models import TrainedModel, pretrained


def photographs(height, width, mean=0.0, std=1.0, channels=3):
    def samples(split, count):
        pictures, _ = datasets.photographs(split, count)
        small = [picture.resize((width, height), Image.Resampling.BILINEAR) for picture in pictures]
        data = datasets.normalized(small, [mean] * 3, [std] * 3)[:, :channels]
        return datasets.Samples(np.ascontiguousarray(data), None)

    return samples


# By folder: the samples, and how many of them to calibrate and to evaluate on.
TRAINED = {
    "cifar_resnet20_v1": (datasets.cifar_sized, 32, 64),
    "cifar_resnet20_v2": (datasets.cifar_sized, 32, 64),
    "imagenet_mobilenet05_int8w": (datasets.imagenet, 16, 16),
    "lffd_plate_small": (photographs(128, 128, std=1 / 255), 16, 8),
    "mnist_lenet_2015": (datasets.mnist, 256, 256),
    "mnist_lenet_small": (datasets.mnist, 256, 256),
    "mobileface_id_v3": (photographs(112, 112, std=1 / 255), 16, 16),
    "mtcnn_det1": (photographs(48, 48, 0.5, 0.5), 32, 64),
    "mtcnn_det3": (photographs(48, 48, 0.5, 0.5), 32, 64),
    "pose_ultralight_nano": (photographs(128, 96, 0.45, 0.225), 16, 16),
    "sr_ees_2x": (photographs(32, 32, channels=1), 32, 16),
}
# MXNet fuses a convolution with the nodes after it, though a sum reads its own result too.
BROKEN_BY_FUSING = {"cifar_resnet20_v2", "lffd_plate_small"}
# In dB. Other rounding errors of the same size make this much difference on few samples.
CHANCE = 0.4


def layer_count(symbol_file, kind):
    """How many convolutions and fully connected layers MXNet runs in "int8", or in "float"."""
    operators = {
        "float": ("Convolution", "FullyConnected"),
        "int8": (
            "_sg_mkldnn_conv",
            "_sg_mkldnn_fully_connected",
            "_contrib_quantized_fully_connected",
        ),
    }[kind]
    return sum(node["op"] in operators for node in json.loads(symbol_file.read_text())["nodes"])


def quantize_in_mxnet(function, model, calibration, **options):
    """Calls a function with the arguments of MXNet's quantize_model."""
    shapes = model.symbol.infer_shape(data=calibration.shape)[0]
    labels = {
        name: mx.nd.zeros(shape)
        for name, shape in zip(model.symbol.list_arguments(), shapes, strict=True)
        if name != "data" and name not in model.params
    }
    symbol, arguments, states = function(
        model.symbol,
        # Copies, since its int8 FullyConnected may rewrite weights in place.
        {name: array.copy() for name, array in model.arguments().items()},
        model.states(),
        label_names=list(labels),
        calib_data=mx.io.NDArrayIter(calibration, labels or None, min(8, len(calibration))),
        **{"calib_mode": "naive", "quantized_dtype": "auto", **options},
    )
    return Checkpoint(symbol, arguments | states)


class Subject:
    """A float model with its samples. Each result is in dB, as the mean over the outputs."""

    def __init__(self, model, calibration, evaluation):
        self.model = model
        self.calibration = calibration
        self.feed = {"data": evaluation}
        self.expected = model.run(self.feed)

    def closeness(self, outputs):
        return np.mean([sqnr_db(*pair) for pair in zip(self.expected, outputs, strict=True)])

    def in_mxnet(self, symbol_file):
        return self.closeness(native_mxnet.run(symbol_file, self.feed))

    def in_requant(self, requant, model_file):
        return self.closeness(run(requant, model_file, feed=self.feed).values())

    def by_mxnet(self, folder, function=quantization.quantize_model_mkldnn, **options):
        int8 = quantize_in_mxnet(function, self.model, self.calibration, **options)
        return int8.save(folder / "theirs-symbol.json")

    def by_requant(self, requant, folder, *flags):
        np.save(folder / "calibration.npy", self.calibration)
        float_file = self.model.save(folder / "float-symbol.json")
        target = folder / "ours-symbol.json"
        flags = ["--calib", folder / "calibration.npy", "--target", "mxnet", *flags]
        requant("quantize", float_file, *flags, "--allow-damage", "-o", target)
        return target


@cache
def trained(name):
    samples, calibration, evaluation = TRAINED[name]
    model = TrainedModel(name, pretrained(name), samples).checkpoint()
    if samples is datasets.mnist:
        # The error of their probabilities lies in a few doubtful digits, and so is mostly chance.
        model = Checkpoint(model.symbol.get_children()[0], model.params)
    return Subject(
        model,
        samples("calibration", calibration).data,
        samples("evaluation", evaluation).data,
    )
