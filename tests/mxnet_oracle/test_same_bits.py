"""A quantized model gives the same bits however it is run, whatever its int8 weights are."""

import json
import zlib

import mxnet as mx
import numpy as np
import pytest

from harness.checkpoint import exact_ndarray, params_beside
from harness.inference import run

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


def int8_layers(graph):
    operators = ("quantized_conv", "quantized_fully_connected", "row_conv", "int16_conv")
    return [node for node in graph["nodes"] if node["op"].endswith(operators)]


def weight_inputs(graph):
    """For each int8 layer, the names under which its weight and that weight's range are saved."""
    for node in int8_layers(graph):
        names = ["arg:" + graph["nodes"][entry[0]]["name"] for entry in node["inputs"]]
        first_range = len(names) // 3
        yield names[1], names[first_range + 2], names[first_range + 3]


def expose_activations(graph):
    """Makes the data of each layer an output, as made-up weights soon drown the signal."""
    edges = sorted({tuple(node["inputs"][0]) for node in int8_layers(graph)})
    graph["heads"] += edges
    graph["requant"]["outputs"] += [f"activation{index}" for index in range(len(edges))]


def gain_by_channel(weight):
    """Roughly how large an output is for inputs near 1: their noise, and their mean."""
    rows = weight.reshape(len(weight), -1).astype(np.float64)
    return np.linalg.norm(rows, axis=1) + np.abs(rows.sum(axis=1))


def replace_weights(source, target, make_weight):
    graph = json.loads(source.read_text())
    arrays = mx.nd.load(str(params_beside(source)))
    for weight, *weight_range in weight_inputs(graph):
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
    expose_activations(graph)
    target.write_text(json.dumps(graph))
    return target


def assert_same_bits(actual, expected, way):
    assert list(actual) == list(expected)
    for name in expected:
        bits = [outputs[name].view(np.uint8) for outputs in (actual, expected)]
        np.testing.assert_array_equal(*bits, err_msg=f"{name}, {way}")


@pytest.mark.parametrize("weights", ["ours", *FOREIGN_WEIGHTS])
def test_same_bits_however_it_is_run(requant, trial, weights):
    model = trial.by_requant().symbol_file
    if weights in FOREIGN_WEIGHTS:
        model = replace_weights(model, trial.folder / "other-symbol.json", FOREIGN_WEIGHTS[weights])
    # Few large pictures, as the scalar kernels take seconds for each.
    pictures = trial.evaluation.data[: 1 if trial.evaluation.data.shape[-1] > 32 else 4]
    # Far above any calibrated range, so that every input code is the largest.
    samples = np.concatenate([pictures, np.full_like(pictures[:1], 1e6)])

    expected = run(requant, model, "--threads", 2, feed={"data": samples})

    assert all(np.isfinite(output).all() for output in expected.values())
    # Outputs that were the same for any input would also be the same for any wrong sum.
    responsive = sum((output[0] != output[-1]).any() for output in expected.values())
    assert responsive >= min(len(expected), 4)
    if weights in FOREIGN_WEIGHTS:
        input_codes = expected["activation0"][-1]
        assert (input_codes == np.iinfo(input_codes.dtype).max).all()
    for way, (flags, env) in WAYS_TO_RUN.items():
        actual = run(requant, model, *flags, feed={"data": samples}, env=env)
        assert_same_bits(actual, expected, way)
    for index in range(len(samples)):
        alone = run(requant, model, "--threads", 2, feed={"data": samples[[index]]})
        in_batch = {name: output[[index]] for name, output in expected.items()}
        assert_same_bits(alone, in_batch, f"sample {index} alone")
