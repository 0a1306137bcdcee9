"""Fixed shapes let the peers fold a graph's arithmetic on shapes away."""

from typing import Any

from speed.folder import Feed


def takes_batches(model: Any) -> bool:
    return all(value.type.tensor_type.shape.dim[0].dim_value < 1 for value in model.graph.input)


def fix_shapes(model: Any, feed: Feed, open_batch: bool) -> None:
    for value in model.graph.input:
        extents = value.type.tensor_type.shape.dim
        for extent, size in zip(extents, feed[value.name].shape, strict=True):
            extent.dim_value = size
        if open_batch:
            extents[0].dim_param = "batch"
