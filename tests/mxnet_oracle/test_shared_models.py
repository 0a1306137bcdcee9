"""Every published float model gives MXNet's outputs, quantizes and runs, or is refused by name.

Graphs without weights get seeded ones. requant reads each file as it was published, not as MXNet
has upgraded it.
"""

import json
import re
import shutil
from dataclasses import dataclass, field

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from seeded_models import LAYERS, seeded_model, share_found
from support import NETWORK_ROUNDING, assert_close


@dataclass(frozen=True)
class Published:
    shapes: tuple  # Of the input, for each run. Weights and ranges are fitted at the first.
    deviation: float = 1
    feed: object = None  # From a shape and a seed to all inputs, if there are several.
    prediction: dict = field(default_factory=dict)  # Of a training graph: node, and what follows.
    detects: bool = False
    # Counts in the file's attributes that would make a run take minutes, and smaller ones.
    shrunk: dict = field(default_factory=dict)


def pictures(*sizes, batch=2, channels=3, **options):
    """A second run has another size where the model allows that, and else another batch."""
    first, second = ((size, size) if isinstance(size, int) else size for size in (sizes * 2)[:2])
    return Published(((batch, channels, *first), (1, channels, *second)), **options)


def with_states(layers, width):
    names = [f"l{layer}_init_{kind}" for layer in range(layers) for kind in "hc"]

    def feed(shape, seed):
        return {"data": noise(shape, seed)} | {k: noise((shape[0], width), seed) / 4 for k in names}

    return feed


def tokens(shape, seed):
    rng = np.random.default_rng(seed)
    arrays = rng.integers(0, 30000, shape), rng.integers(0, 2, shape), [shape[1] - 3] * shape[0]
    return {f"data{index}": np.float32(x) for index, x in enumerate(arrays)}


def noise(shape, seed):
    samples = np.random.default_rng(seed).standard_normal(shape, np.float32)
    samples[1:] = 1.5 * samples[1:] + 1  # A global pooling makes all noise of one kind look alike.
    return samples


def softmax(axis):
    return lambda scores: mx.sym.softmax(scores, axis=axis)


TRAINED = {
    "captcha_crnn_ctc": pictures(
        (80, 32), channels=1, feed=with_states(4, 100), prediction={"blockgrad0": mx.sym.identity}
    ),
    "cifar_resnet20_v1": pictures(32, 40),
    "cifar_resnet20_v2": pictures(32, 40),
    "imagenet_mobilenet05_int8w": pictures(96, 128),
    "lffd_plate_small": pictures(128, (160, 192), deviation=60),
    "mnist_lenet_2015": pictures(28, channels=1),
    "mnist_lenet_small": pictures(28, channels=1),
    "mnist_lstm_fused": Published(((1, 28, 28),)),
    "mobileface_id_v3": pictures(112, deviation=60),
    "mtcnn_det1": pictures(24, (31, 45)),
    "mtcnn_det3": pictures(48),
    "pose_ultralight_nano": pictures((128, 96), (64, 64)),
    "sr_ees_2x": pictures(24, (17, 30), channels=1),
}

SEEDED = {
    "gluon_mask_rcnn_resnet18_v1b_coco": pictures(
        96, (80, 112), batch=1, detects=True, shrunk={1000: 12}
    ),
    "gluon_resnet18_v1": pictures(64, 96),
    "gluon_resnet50_v2": pictures(64, 96),
    "gluon_se_resnext101_32x4d": pictures(64, 48),
    "gluon_squeezenet1.0": pictures(224),
    "gluon_ssd_512_resnet50_v1": pictures(96, (64, 128), detects=True),
    "gluon_static_bert_qa": Published(((2, 16), (1, 16)), feed=tokens, shrunk={384: 16}),
    "lstm_ocr_warpctc_mx09": Published(
        ((2, 3000), (1, 30, 100)),
        feed=with_states(2, 128),
        prediction={"fullyconnected0": softmax(1)},
    ),
    "mobilenet_v2": pictures(224),
    "mx19_npshape_mlp": Published(((4, 512), (1, 512))),
    "mx20_cpp_lenet": pictures(28, channels=1),
    "old_caffenet": pictures(99),
    "old_inception_bn": pictures(224),
    "old_inception_v3": pictures(299),
    "old_resnet18_v2": pictures(64, 96),
    "old_save_000800": Published(((4, 200), (1, 200))),
    "old_squeezenet_v1.1": pictures(99, 131),
    "old_vgg19": pictures(32),
    "old_whatsthis_2015": pictures(224),
    "shufflenas_se_hswish": pictures(224),
    "ssd300_train_mx09": pictures(
        300,
        batch=1,
        prediction={"multibox_cls_pred": softmax(1), "multibox_loc_pred": mx.sym.identity},
    ),
    "yolo3_mobilenet0.25": pictures(96, (64, 128), detects=True),
}

# In dB, on other data than the calibration's: 3 below what the worst output reaches. Where outputs
# have only some ten values, chance moves that more, and it is 7 below. None is above 45, which a
# probability passes only by being all but 1.
FLOORS = {
    "captcha_crnn_ctc": 11,
    "cifar_resnet20_v1": 29,
    "cifar_resnet20_v2": 21,
    "gluon_mask_rcnn_resnet18_v1b_coco": 36,
    "gluon_resnet18_v1": 36,
    "gluon_resnet50_v2": 30,
    "gluon_se_resnext101_32x4d": 27,
    "gluon_squeezenet1.0": 45,
    "gluon_ssd_512_resnet50_v1": 34,
    "gluon_static_bert_qa": 41,
    "imagenet_mobilenet05_int8w": 16,
    "lffd_plate_small": 24,
    "lstm_ocr_warpctc_mx09": 19,
    "mnist_lenet_2015": 30,
    "mnist_lenet_small": 45,
    "mnist_lstm_fused": 45,
    "mobileface_id_v3": 18,
    "mobilenet_v2": 37,
    "mtcnn_det1": 17,
    "mtcnn_det3": 22,
    "mx19_npshape_mlp": 18,
    "mx20_cpp_lenet": 27,
    "old_caffenet": 37,
    "old_inception_bn": 37,
    "old_inception_v3": 39,
    "old_resnet18_v2": 32,
    "old_save_000800": 28,
    "old_squeezenet_v1.1": 45,
    "old_vgg19": 33,
    "old_whatsthis_2015": 39,
    "pose_ultralight_nano": 12,
    "shufflenas_se_hswish": 18,
    "sr_ees_2x": 28,
    "ssd300_train_mx09": 34,
    "yolo3_mobilenet0.25": 25,
}

FOREIGN = {"old_deep3d": "DepthDot", "mobilenet_v1_channelwise": "ChannelwiseConvolution"}


def mxnet_symbol(text, prediction):
    """What stock MXNet can read and run of a file."""
    graph = json.loads(text)
    names = [node["name"] for node in graph["nodes"]]
    for node in graph["nodes"]:
        node.get("attrs", {}).pop("cublas_algo_fwd_prec", None)
        node.get("attr", {}).pop("squeeze_axis", None)  # Of parts that are wider than 1.
        if node["op"] in {"WarpCTC", "MultiBoxPrior", "MultiBoxTarget"}:
            node |= {"op": "null", "inputs": []}
    if prediction:
        graph["heads"] = [[names.index(name), 0, 0] for name in prediction]
    symbol = mx.sym.load_json(json.dumps(graph))
    ends = [finish(symbol[index]) for index, finish in enumerate(prediction.values())]
    return mx.sym.Group(ends) if ends else symbol


@dataclass(frozen=True)
class Subject:
    name: str
    published: Published
    model: Checkpoint
    arguments: list  # For requant.
    calibration: dict
    feeds: list  # With other values.
    outputs: list  # MXNet's, for each feed.


@pytest.fixture(scope="module", params=TRAINED | SEEDED)
def subject(request, shared, tmp_path_factory):
    name, published = request.param, (TRAINED | SEEDED)[request.param]
    folder = tmp_path_factory.mktemp("model")
    make_feed = published.feed or (lambda *given: {"data": published.deviation * noise(*given)})
    calibration = make_feed(published.shapes[0], 0)
    feeds = [make_feed(shape, 1) for shape in dict.fromkeys(published.shapes)]
    if name in TRAINED:
        (file,) = shared(f"mxnet/pretrained/{name}").glob("*.json")
        (params_file,) = file.parent.glob("*.params")
        stored = mx.nd.load(str(params_file)).items()
        params = {key.split(":")[-1]: array.astype(np.float32) for key, array in stored}
        model = Checkpoint(mxnet_symbol(file.read_text(), published.prediction), params)
    else:
        text = shared(f"mxnet/symbols/{name}-symbol.json").read_text()
        for old, new in published.shrunk.items():
            text = re.sub(f'(?<=[" ]){old}(?=[",])(?!,\\n)', str(new), text)
        file, params_file = folder / "published.json", folder / "seeded.params"
        file.write_text(text)
        model = seeded_model(mxnet_symbol(text, published.prediction), calibration)
        model.save_params(params_file)
    yield Subject(
        name,
        published,
        model,
        [file, "--params", params_file],
        calibration,
        feeds,
        list(map(model.run, feeds)),
    )
    shutil.rmtree(folder)  # Up to 440 MB, which pytest would keep.


def test_float_equals_mxnet(requant, subject):
    for feed, expected in zip(subject.feeds, subject.outputs, strict=True):
        actual = list(run(requant, *subject.arguments, feed=feed).values())

        assert [x.shape for x in actual] == [x.shape for x in expected]
        if subject.published.detects:
            # A rounding error may reorder near ties, or tip an overlap past the threshold.
            assert share_found(actual, expected, 10 * NETWORK_ROUNDING) > 0.95
            continue
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, NETWORK_ROUNDING)
        if len(expected[0]) > 1:
            effect = np.ptp(expected[0], axis=0).max() / np.abs(expected[0]).max()
            assert effect > 20 * NETWORK_ROUNDING, "the input hardly reaches the output"


def before_suppression(model):
    """A detector up to the boxes that it first sorts, which int8 leaves in the same order."""
    first = next(x for x in model.symbol.get_internals() if "box_nms" in x.name)
    return Checkpoint(first.get_children(), model.params)


def test_quantized_stays_near_mxnet(requant, subject, tmp_path):
    int8, model = tmp_path / "int8-symbol.json", subject.model
    (tmp_path / "feeds").mkdir()
    np.savez(tmp_path / "feeds/first.npz", **subject.calibration)

    flags = ["--calib", tmp_path / "feeds", "--allow-damage", "-o", int8]
    report = requant.json("quantize", *subject.arguments, *flags)

    layers = sum(node["op"] in LAYERS for node in json.loads(model.symbol.tojson())["nodes"])
    assert report["float_layers"] == []
    assert len(report["int8_layers"]) >= layers
    for feed, expected in zip(subject.feeds, subject.outputs, strict=True):
        actual = run(requant, int8, feed=feed).values()
        assert [x.shape for x in actual] == [x.shape for x in expected]
        if subject.published.detects:
            assert next(iter(actual)).max() >= 0, "nothing is detected"
            start = before_suppression(model)
            actual = run(requant, int8, "--output", start.symbol.name, feed=feed).values()
            expected = start.run(feed)
        for ours, theirs in zip(actual, expected, strict=True):
            assert sqnr_db(theirs, ours) > FLOORS[subject.name]
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("name", "operator"), FOREIGN.items())
def test_foreign_operators_are_named(requant, shared, name, operator):
    result = requant("inspect", shared(f"mxnet/symbols/{name}-symbol.json"), check=False)

    assert result.returncode == 1
    assert f"unknown operator '{operator}'." in result.stderr


def test_anchors_are_no_inputs_even_without_a_parameter_file(requant, shared):
    report = requant.json("inspect", shared("mxnet/symbols/yolo3_mobilenet0.25-symbol.json"))

    assert [tensor["name"] for tensor in report["inputs"]] == ["data"]


def test_no_float_model_is_left_out(shared):
    symbols = {path.name.removesuffix("-symbol.json") for path in shared("mxnet/symbols").iterdir()}

    assert {path.name for path in shared("mxnet/pretrained").iterdir()} == set(TRAINED)
    assert {name for name in symbols if not name.startswith("q_")} == {*SEEDED, *FOREIGN}
