"""A quantized model gives the same bits however it is run, whatever its int8 weights are."""

import json
import zlib

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import exact_ndarray, params_beside
from harness.inference import predict

# Our own weights are pair-bounded. These are not, and would saturate AVX2's 16-bit pairs.
FOREIGN_WEIGHTS = {
    "random": lambda shape: np.random.default_rng(0).integers(-128, 128, shape, np.int8),
    "all_127": lambda shape: np.full(shape, 127, np.int8),
}

# Flags and environment, each against two threads, fused, on the best instruction set.
WAYS_TO_RUN = {
    "scalar": (["--threads", 2], {"REQUANT_ISA": "scalar"}),
    "one thread": (["--threads", 1], {}),
    "unfused": (["--threads", 2, "--no-fuse"], {}),
}


def weight_inputs(graph):
    """For each int8 layer, the names under which its weight and that weight's range are saved."""
    for node in graph["nodes"]:
        if node["op"].endswith(("quantized_conv", "quantized_fully_connected")):
            names = ["arg:" + graph["nodes"][entry[0]]["name"] for entry in node["inputs"]]
            first_range = len(names) // 3
            yield names[1], names[first_range + 2], names[first_range + 3]


def gain_by_channel(weight):
    """Roughly how large an output is for inputs near 1: their noise, and their mean."""
    rows = weight.reshape(len(weight), -1).astype(np.float64)
    return np.linalg.norm(rows, axis=1) + np.abs(rows.sum(axis=1))


def replace_weights(source, target, make_weight):
    graph = json.loads(source.read_text())
    arrays = mx.nd.load(str(params_beside(source)))
    layers = list(weight_inputs(graph))
    assert layers
    for weight, *weight_range in layers:
        old = arrays[weight].asnumpy()
        assert old.dtype == np.int8
        new = make_weight(old.shape)
        arrays[weight] = exact_ndarray(new)
        # With the old scales most activations would saturate, and hide any wrong sum.
        shrink = np.maximum(gain_by_channel(old), 1) / gain_by_channel(new)
        for end in weight_range:
            arrays[end] = arrays[end] * mx.nd.array(shrink.reshape(arrays[end].shape))
    mx.nd.save(str(params_beside(target)), arrays)
    graph["requant"]["params_crc32"] = zlib.crc32(params_beside(target).read_bytes())
    target.write_text(json.dumps(graph))
    return target


def assert_same_bits(actual, expected, way):
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32), err_msg=way)


@pytest.mark.parametrize("weights", ["ours", *FOREIGN_WEIGHTS])
def test_same_bits_however_it_is_run(requant, trial, weights):
    model = trial.by_requant().symbol_file
    if weights in FOREIGN_WEIGHTS:
        model = replace_weights(model, trial.folder / "other-symbol.json", FOREIGN_WEIGHTS[weights])
    # Few large pictures, as the scalar kernels take seconds for each.
    pictures = trial.evaluation.data[: 1 if trial.evaluation.data.shape[-1] > 32 else 4]
    # Far above any calibrated range, so that every input code is the largest.
    samples = np.concatenate([pictures, np.full_like(pictures[:1], 1e6)])

    expected = predict(requant, model, "--threads", 2, samples=samples)

    assert np.isfinite(expected).all()
    assert (expected[0] != expected[-1]).any(), "the input does not reach the output"
    for way, (flags, env) in WAYS_TO_RUN.items():
        assert_same_bits(predict(requant, model, *flags, samples=samples, env=env), expected, way)
    for index, sample in enumerate(samples):
        alone = predict(requant, model, "--threads", 2, samples=sample[np.newaxis])
        assert_same_bits(alone[0], expected[index], f"sample {index} alone")
