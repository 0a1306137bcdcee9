"""Seeded weights for a whole network, and a comparison of detections."""

import json

import mxnet as mx
import numpy as np

from float_cases import find_operator
from harness.checkpoint import Checkpoint
from support import random_params

LAYERS = {"Convolution", "Deconvolution", "FullyConnected"}


def random_anchors(rng, shape):
    """Proper boxes, be they two corners or a centre and a size."""
    values = rng.uniform(5, 25, shape).ravel()
    values[np.arange(values.size) % 4 > 1] += 25
    return mx.nd.array(values.reshape(shape))


def seeded_model(symbol, feed):
    """Random weights, each scaled so that its layer's result on `feed` has a deviation of 1.

    Left alone, a deep network's values grow until each softmax and sigmoid is all ones and zeros.
    """
    rng = np.random.default_rng(0)
    params = random_params(rng, symbol, feed)
    params |= {k: random_anchors(rng, x.shape) for k, x in params.items() if "_anchor_" in k}
    variables = params | {name: mx.nd.array(x) for name, x in feed.items()}
    nodes = json.loads(symbol.tojson())["nodes"]
    unscaled = set(params)
    results = []
    for node in nodes:
        inputs = [results[source][index] for source, index, _ in node["inputs"]]
        if node["op"] == "null" or any(x is None for x in inputs):  # A label, and what reads it.
            results.append([variables.get(node["name"])])
            continue
        attrs = {k: v for k, v in node.get("attrs", {}).items() if not k.startswith("__")}
        result = find_operator(node["op"], mx.nd)(*inputs, **attrs)
        if node["op"] in LAYERS and (weight := nodes[node["inputs"][1][0]]["name"]) in unscaled:
            unscaled.remove(weight)
            deviation = result.asnumpy().std() or 1
            for array in [result, *inputs[1:]]:
                array /= deviation
        results.append(result if isinstance(result, list) else [result])
    return Checkpoint(symbol, params)


def share_found(actual, expected, tolerance):
    """The share of detections that both sides have, in any order.

    Each side is a list of arrays (picture, detection, ...), of which the first holds the classes.
    """
    found = total = 0
    for picture in range(len(expected[0])):
        ours, theirs = (
            np.hstack([x[picture].reshape(x.shape[1], -1) for x in side])
            for side in (actual, expected)
        )
        ours, theirs = ours[ours[:, 0] >= 0], theirs[theirs[:, 0] >= 0]
        margin = tolerance * np.abs(theirs).max(0)
        found += sum((np.abs(ours - row) <= margin).all(1).any() for row in theirs)
        total += max(len(ours), len(theirs))
    assert total > 10, "MXNet finds too little to prove anything"
    return found / total
