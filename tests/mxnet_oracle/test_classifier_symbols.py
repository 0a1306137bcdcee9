"""Published classifier graphs, in every age of the file format, with seeded weights."""

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import Checkpoint
from harness.inference import predict
from support import NETWORK_ROUNDING, assert_close, random_params

# VGG-19 is left out: it has 550 MB of weights, and no operator that these lack. So is
# mx19_npshape_mlp, whose attribute cublas_algo_fwd_prec stock MXNet refuses.
SAMPLE_SHAPES = {
    "gluon_resnet18_v1": (3, 224, 224),
    "gluon_resnet50_v2": (3, 224, 224),
    "gluon_se_resnext101_32x4d": (3, 64, 64),
    "gluon_squeezenet1.0": (3, 224, 224),
    "mobilenet_v2": (3, 224, 224),
    "mx20_cpp_lenet": (1, 28, 28),
    "old_caffenet": (3, 227, 227),
    "old_inception_bn": (3, 224, 224),
    "old_inception_v3": (3, 299, 299),
    "old_resnet18_v2": (3, 224, 224),
    "old_save_000800": (200,),
    "old_squeezenet_v1.1": (3, 227, 227),
    "old_whatsthis_2015": (3, 224, 224),
    "shufflenas_se_hswish": (3, 224, 224),
}

# Through these, random weights grow until squeeze-and-excitation gates flip on a rounding error,
# and MXNet no longer agrees with itself. Smaller BatchNorm gains keep them calm.
DAMPED = {"gluon_se_resnext101_32x4d", "shufflenas_se_hswish"}


def soften(symbol, params, samples):
    """Scales the last layer, lest a final softmax hide every error behind ones and zeros."""
    if "softmax" not in symbol.name.lower() and symbol.name != "prob":
        return
    logits = Checkpoint(symbol.get_children()[0], params).predict(samples)
    last_weight = [name for name, array in params.items() if array.ndim > 1][-1]
    params[last_weight] /= logits.std()


def make_model(symbol_file, sample_shape, damped):
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((2, *sample_shape), np.float32)
    samples[1] = 2 * samples[1] + 1  # A global pooling makes all noise of one kind look alike.
    symbol = mx.sym.load(str(symbol_file))
    params = random_params(rng, symbol, {"data": samples})
    if damped:
        params |= {name: 0.8 * array for name, array in params.items() if name.endswith("gamma")}
    soften(symbol, params, samples)
    return Checkpoint(symbol, params), samples


@pytest.mark.parametrize("name", SAMPLE_SHAPES)
def test_symbol_equals_mxnet(requant, shared, tmp_path, name):
    symbol_file = shared(f"mxnet/symbols/{name}-symbol.json")
    model, samples = make_model(symbol_file, SAMPLE_SHAPES[name], name in DAMPED)
    expected = model.predict(samples)
    effect = np.abs(expected[0] - expected[1]).max() / np.abs(expected).max()
    assert effect > 100 * NETWORK_ROUNDING, "the input hardly reaches the output"

    # requant reads the file as it was published, not as MXNet has upgraded it.
    params_file = tmp_path / "seeded.params"
    model.save_params(params_file)
    actual = predict(requant, symbol_file, "--params", params_file, samples=samples)
    params_file.unlink()  # Up to 240 MB, which pytest would keep.

    assert_close(actual, expected, NETWORK_ROUNDING)
