"""Trains the demo's model with MXNet 1.9.1, and saves it beside this script.

    OMP_NUM_THREADS=1 python train.py

The model takes pixels from 0 to 1, and gives one score for each of the ten classes.
"""

from pathlib import Path

import mxnet as mx
import numpy as np

import dataset

SEED = 0
EPOCHS = 3
BATCH = 100
PEAK_LEARNING_RATE = 0.05
WARMUP_STEPS = 200


def conv_norm(data: mx.sym.Symbol, channels: int, name: str) -> mx.sym.Symbol:
    conv = mx.sym.Convolution(
        data, num_filter=channels, kernel=(3, 3), pad=(1, 1), no_bias=True, name=name
    )
    return mx.sym.BatchNorm(conv, fix_gamma=False, name=f"{name}_norm")


def relu(data: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.Activation(data, act_type="relu", name=name)


def halve(data: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.Pooling(data, pool_type="max", kernel=(2, 2), stride=(2, 2), name=name)


def network(data: mx.sym.Symbol) -> mx.sym.Symbol:
    net = halve(relu(conv_norm(data, 32, "conv1"), "relu1"), "pool1")
    net = halve(relu(conv_norm(net, 64, "conv2"), "relu2"), "pool2")
    branch = conv_norm(relu(conv_norm(net, 64, "conv3"), "relu3"), 64, "conv4")
    net = relu(mx.sym.elemwise_add(branch, net, name="residual"), "relu4")
    return mx.sym.FullyConnected(mx.sym.Flatten(net, name="flatten"), num_hidden=10, name="scores")


def batches(part: str, shuffle: bool) -> mx.io.NDArrayIter:
    pixels = np.frombuffer(dataset.read_pixels(part), np.uint8)
    pictures = pixels.reshape(-1, 1, dataset.SIDE, dataset.SIDE).astype(np.float32) / 255
    labels = np.frombuffer(dataset.read_labels(part), np.uint8).astype(np.float32)
    return mx.io.NDArrayIter(pictures, labels, BATCH, shuffle=shuffle)


def main() -> None:
    mx.random.seed(SEED)
    np.random.seed(SEED)
    training = batches("train", shuffle=True)
    schedule = mx.lr_scheduler.CosineScheduler(
        EPOCHS * training.num_data // BATCH, PEAK_LEARNING_RATE, warmup_steps=WARMUP_STEPS
    )
    module = mx.mod.Module(mx.sym.SoftmaxOutput(network(mx.sym.var("data")), name="softmax"))
    module.fit(
        training,
        num_epoch=EPOCHS,
        initializer=mx.init.Xavier(magnitude=1),
        optimizer="nag",
        optimizer_params={
            "learning_rate": PEAK_LEARNING_RATE,
            "lr_scheduler": schedule,
            "momentum": 0.9,
            "wd": 5e-4,
        },
    )
    [(_, accuracy)] = module.score(batches("t10k", shuffle=False), "accuracy")
    print(f"test accuracy: {accuracy:.2%}")

    # MXNet writes an extent that is left open as 0.
    deployed = network(mx.sym.var("data", shape=(0, 1, dataset.SIDE, dataset.SIDE)))
    prefix = Path(__file__).with_name("fashion")
    mx.model.save_checkpoint(str(prefix), 0, deployed, *module.get_params())


if __name__ == "__main__":
    main()
