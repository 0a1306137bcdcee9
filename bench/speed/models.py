"""The models: those of the accuracy benchmark, and a few that only speed is measured on."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from accuracy import cases
from accuracy.cases import Case
from accuracy.samples import Samples, Source, named, photographs
from harness import datasets, hub
from harness.datasets import Split
from harness.locations import made_once, model_cache
from speed.folder import SAMPLES, SOURCE_ONNX, Feed, Traits

NAMED_SIX = ("resnet50", "mobilenet_v2", "minilm", "resnet18", "distilbert", "vit")
GATED = ("mobilenet_v3_small", "mobilenet_v3_large", "efficientnet", "convnext", "wav2vec2")
OTHERS = ("mobilenet_v2_100", "efficientnet_v2", "deit")
TOKENS = 128
SOUND_SAMPLES = 48000
# Their graphs have the batch size built in, or time on the first axis.
ONE_SAMPLE_A_RUN = ("mnist_lstm", "captcha", "silero_vad")


def export_mobilenet_v2(path: Path) -> None:
    """torchvision's, with random weights, and batch norms that have seen real pictures."""
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.mobilenet_v2()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            # Without biases, a random network amplifies any noise from layer to layer.
            torch.nn.init.uniform_(layer.bias, 0.5, 1.5)
    pictures = torch.from_numpy(datasets.imagenet("calibration", 16).data)
    with torch.no_grad():
        module.train()(pictures)
    hub.export(module, {"pixel_values": pictures[:2]}, {0: "batch"}, path)


def mobilenet_v2() -> list[Path]:
    return [made_once(model_cache() / "mobilenet_v2_random.onnx", export_mobilenet_v2)]


def tones(name: str, shape: tuple[int, ...], **others: object) -> Source:
    """Sound, of which the shared data has none: a sine with some noise."""

    def source(split: Split, count: int) -> Samples:
        random = np.random.default_rng(split == "calibration")
        time = np.arange(np.prod(shape)).reshape(shape)
        waves = [
            0.3 * np.sin(random.uniform(0.03, 0.3) * time) + random.normal(0, 0.02, shape)
            for _ in range(count)
        ]
        rest = {key: np.asarray(value) for key, value in others.items()}
        return Samples([{name: wave.astype(np.float32), **rest} for wave in waves])

    return source


SPEED_ONLY = [
    Case("mobilenet_v2", mobilenet_v2, cases.IMAGENET),
    Case(
        "basic_pitch",
        cases.onnx("basic_pitch_nmp"),
        tones("serving_default_input_2:0", (1, 43844, 1)),
    ),
    Case(
        "silero_vad",
        cases.onnx("silero_vad"),
        tones("input", (1, 576), state=np.zeros((2, 1, 128), np.float32), sr=16000),
    ),
    Case("mnist_cnn_int8", cases.onnx("mnist-12-int8"), named("Input3", datasets.mnist)),
    Case("vww_int8", cases.onnx("vww_mobilenetv1_qdq"), photographs("input_1", (96, 96), std=255)),
]
_ALL = {case.name: case for case in SPEED_ONLY} | cases.CASES
MODELS = {name: _ALL[name] for name in (*NAMED_SIX, *_ALL)}


def timed_feeds(case: Case) -> list[Feed]:
    """Sentences are repeated up to the full length, so that no token is padding."""
    feeds = case.samples("calibration", SAMPLES).feeds
    if "input_values" in feeds[0]:
        return [{"input_values": np.resize(x["input_values"], (1, SOUND_SAMPLES))} for x in feeds]
    if "input_ids" not in feeds[0]:
        return feeds
    return [{name: np.resize(x, (1, TOKENS)) for name, x in feed.items()} for feed in feeds]


def write_source(case: Case, folder: Path) -> None:
    import onnx

    import requant
    from accuracy import onnx_peers
    from speed.onnx_shapes import fix_shapes, takes_batches

    feeds, files = timed_feeds(case), case.files()
    folded = folder / SOURCE_ONNX
    if len(files) == 1:
        source = folder / "model.onnx"
        source.symlink_to(files[0].resolve())
    else:
        shapes = {
            name: x.shape if case.name in ONE_SAMPLE_A_RUN else (None, *x.shape[1:])
            for name, x in feeds[0].items()
        }
        model = requant.load(files[0], params=files[1], shapes=shapes, outputs=case.output or ())
        model.save(folder / "model-symbol.json")
        (source,) = model.save(folded)
    onnx_peers.prepare(source, folded)

    graph = onnx.load(folded)
    operators = {node.op_type for node in graph.graph.node}
    traits = Traits(
        is_transformer=case.is_transformer,
        is_convolutional="Conv" in operators and not case.is_transformer,
        is_quantized="QuantizeLinear" in operators,
        takes_batches=case.name not in ONE_SAMPLE_A_RUN and takes_batches(graph),
    )
    if "If" not in operators:  # The branch that is not taken may refuse these shapes.
        fix_shapes(graph, feeds[0], traits.takes_batches)
        onnx.save(graph, folded)

    (folder / "traits.json").write_text(json.dumps(asdict(traits)))
    stacked = {name: np.stack([feed[name] for feed in feeds]) for name in feeds[0]}
    np.savez(folder / "samples.npz", allow_pickle=False, **stacked)
    np.save(folder / "expected.npy", onnx_peers.run(folded, feeds[:1])[0])
