"""requant.mxnet stands in for quantize_net and quantize_net_v2."""

import json

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib import quantization
from mxnet.gluon import nn
from mxnet.gluon.data import ArrayDataset, DataLoader

from harness.metrics import sqnr_db
from networks import DATA, operators

LABELS = np.zeros(len(DATA), np.float32)


@pytest.fixture
def ours(package):
    return package.mxnet


def sequence(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(mx.init.Xavier())
    return net


def classifier():
    return sequence(
        nn.Conv2D(8, 3, prefix="stem_"),
        nn.BatchNorm(prefix="norm_"),
        nn.Activation("relu", prefix="act_"),
        nn.Conv2D(8, 3, prefix="body_"),
        nn.MaxPool2D(),
        nn.Dense(5, prefix="head_"),
    )


def loader(*arrays):
    return DataLoader(ArrayDataset(*arrays), batch_size=4)


def int8_layers(block):
    return sum(op.startswith("_sg_mkldnn") for op in operators(block._cached_graph[1]))


def assert_near_float(int8, net, *arrays):
    inputs = [mx.nd.array(array, dtype=array.dtype) for array in arrays]
    assert 22 < sqnr_db(net(*inputs).asnumpy(), int8(*inputs).asnumpy()) < 70


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"calib_mode": "naive", "calib_data": loader(DATA, LABELS)},
        lambda: {"calib_mode": "naive", "calib_data": loader(DATA)},
        lambda: {"calib_mode": "naive", "calib_data": ([mx.nd.array(x)] for x in [DATA])},
        lambda: {"calib_mode": "auto", "calib_data": mx.io.NDArrayIter(DATA, LABELS, 5)},
        lambda: {"calib_data": loader(DATA, LABELS)},
        lambda: {"data_shapes": [mx.io.DataDesc("data", DATA.shape)]},
    ],
)
def test_each_kind_of_data(ours, options):
    net = classifier()
    int8 = ours.quantize_net(net, **options())
    assert int8_layers(int8) == 3
    assert_near_float(int8, net, DATA)


def test_an_imported_block_is_quantized_and_exported_again(ours, tmp_path):
    def through_files(block, name):
        block.hybridize()
        block(mx.nd.array(DATA))
        block.export(str(tmp_path / name))
        files = [str(tmp_path / f"{name}-{end}") for end in ("symbol.json", "0000.params")]
        return mx.gluon.SymbolBlock.imports(files[0], ["data"], files[1])

    net = through_files(classifier(), "float")
    int8 = ours.quantize_net_v2(net, calib_mode="naive", calib_data=loader(DATA, LABELS))
    int8.hybridize(static_alloc=True, static_shape=True)
    assert_near_float(int8, net, DATA)
    assert_near_float(through_files(int8, "int8"), net, DATA)


class TwoInputs(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embed, self.first, self.second = nn.Embedding(9, 6), nn.Dense(6), nn.Dense(4)

    def hybrid_forward(self, f, x, tokens):
        return self.second(self.first(x) + self.embed(tokens))


def test_two_inputs_and_a_label(ours):
    net, tokens = TwoInputs(), np.arange(len(DATA), dtype=np.int32) % 9
    net.initialize(mx.init.Xavier())
    int8 = ours.quantize_net(net, calib_mode="naive", calib_data=loader(DATA, tokens, LABELS))
    assert_near_float(int8, net, DATA, tokens)


@pytest.mark.parametrize("axes", [2, 3])
def test_five_axes_are_clips_unless_the_block_takes_volumes(ours, axes):
    clips = DATA.reshape(4, 4, *DATA.shape[1:])
    net = sequence(nn.Conv2D(8, 3) if axes == 2 else nn.Conv3D(8, 3), nn.Dense(5))
    int8 = ours.quantize_net(net, calib_mode="naive", calib_data=loader(clips, LABELS[:4]))
    assert_near_float(int8, net, DATA if axes == 2 else clips)


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"exclude_layers": ["stem_fwd"]}, ["Convolution"]),
        ({"exclude_layers": ["act_fwd"]}, ["Convolution"]),
        ({"exclude_layers_match": ["head", "body"]}, ["Convolution", "FullyConnected"]),
        ({"exclude_operators": ["_sg_mkldnn_conv"]}, ["Convolution", "Convolution"]),
    ],
    ids=str,
)
def test_exclusions(ours, options, left):
    net = classifier()
    int8 = ours.quantize_net(net, calib_mode="naive", calib_data=loader(DATA), **options)
    found = operators(int8._cached_graph[1])
    assert [op for op in found if op in ("Convolution", "FullyConnected")] == left
    assert_near_float(int8, net, DATA)


class Clipping(quantization._LayerOutputMinMaxCollector):
    """Narrows the range after the first ReLU, which it knows by MXNet's name for the fused node."""

    NAME = "sg_mkldnn_conv_bn_act_0_output"

    def __init__(self):
        super().__init__("auto", [self.NAME])

    def collect(self, name, array):
        super().collect(name, array)
        self.min_max_dict = dict.fromkeys(self.min_max_dict, (0, 1.5))


@pytest.mark.filterwarnings("ignore:the int8 model is damaged")
def test_a_collector_of_the_scripts_own(ours):
    int8 = ours.quantize_net_v2(
        classifier(),
        calib_mode="customize",
        calib_data=loader(DATA),
        LayerOutputCollector=Clipping(),
    )
    nodes = json.loads(int8._cached_graph[1].tojson())["nodes"]
    stem = next(node for node in nodes if node["op"] == "_sg_mkldnn_conv")
    assert float(stem["attrs"]["max_calib_range"]) == pytest.approx(1.5, rel=0.01)


def test_numpy_mode(ours):
    mx.npx.set_np()
    try:
        net, x = classifier(), mx.np.array(DATA)
        int8 = ours.quantize_net(net, calib_mode="naive", calib_data=loader(DATA, LABELS))
        assert int8_layers(int8) == 3
        assert 22 < sqnr_db(net(x).asnumpy(), int8(x).asnumpy()) < 70
    finally:
        mx.npx.reset_np()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs data_shapes or calib_data"),
        ({"calib_mode": "naive", "data_shapes": [("data", DATA.shape)]}, "needs calib_data"),
        ({"calib_mode": "customize", "calib_data": [DATA]}, "calib_mode is 'customize'"),
        ({"calib_data": []}, "has no samples"),
        ({"calib_data": ["cat.jpg"]}, "holds no array"),
    ],
)
def test_bad_arguments(ours, options, message):
    with pytest.raises(ValueError, match=message):
        ours.quantize_net(classifier(), **options)
