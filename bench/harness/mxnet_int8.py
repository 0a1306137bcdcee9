"""MXNet's own quantizer: the peer to beat."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import mxnet as mx
from mxnet.contrib.quantization import quantize_model_mkldnn

from harness.array import Array
from harness.checkpoint import Checkpoint

# Its best quantized_dtype on all seven models. "uint8" aborts on negative data, and "int8" is never
# better with naive ranges, and aborts on most with entropy ranges.
DTYPE = "auto"
# This reaches only FullyConnected, and neither choice wins on every model.
GRANULARITIES = ("tensor-wise", "channel-wise")


def quantize_with_mxnet(
    model: Checkpoint,
    calibration: Array | dict[str, Array],
    method: str,
    granularity: str = "tensor-wise",
    mode: str = "smart",
) -> Checkpoint:
    """`quantize_model_mkldnn`, calibrated on all of `calibration` by `method`: naive or entropy."""
    feed = calibration if isinstance(calibration, dict) else {"data": calibration}
    count = len(feed["data"])
    # MXNet would pad a last, smaller batch with samples that it has already counted.
    batch_size = max(size for size in range(1, 17) if count % size == 0)
    arguments = model.arguments()
    labels = [name for name in model.symbol.list_arguments() if name not in {*feed, *arguments}]
    batches = mx.io.NDArrayIter(
        feed, {name: mx.nd.zeros(count) for name in labels} or None, batch_size
    )
    symbol, arguments, states = quantize_model_mkldnn(
        model.symbol,
        # Copies, since its int8 FullyConnected may rewrite weights in place.
        {name: array.copy() for name, array in arguments.items()},
        model.states(),
        data_names=sorted(feed),
        label_names=labels,
        calib_mode=method,
        calib_data=batches,
        quantized_dtype=DTYPE,
        quantize_mode=mode,
        quantize_granularity=granularity,
    )
    return Checkpoint(symbol, arguments | states)


def quantize_without_sum_fusion(
    model: Checkpoint, calibration: Array, method: str, granularity: str
) -> Checkpoint:
    """The same, for a model that MXNet ruins by fusing its additions into convolutions."""
    # MXNet reads the switch as it is imported, so this takes a new process.
    with (
        patch.dict(os.environ, MXNET_DISABLE_MKLDNN_FUSE_CONV_SUM="1"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker,
    ):
        int8 = worker.submit(quantize_with_mxnet, model, calibration, method, granularity).result()
    # Arrays come back in shared memory, which an executor refuses.
    return Checkpoint(int8.symbol, {name: x.copyto(mx.cpu()) for name, x in int8.params.items()})
