"""MXNet on its own kernels, without oneDNN.

The wheel's oneDNN path is a poor oracle for rare attributes: it refuses a Deconvolution's
target_shape, and takes SoftmaxOutput over the last axis. MXNet reads the switch once, so this takes
a process of its own.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from harness.checkpoint import Checkpoint


def turn_off_onednn():
    os.environ["MXNET_MKLDNN_ENABLED"] = "0"


def start_worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), turn_off_onednn)


def run_file(symbol_file, feed):
    return Checkpoint.load(symbol_file).run(feed)
