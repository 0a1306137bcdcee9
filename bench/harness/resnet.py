"""Makes MXNet files of ResNet-18 and ResNet-50 from the weights that timm publishes."""

from pathlib import Path
from typing import Any

import mxnet as mx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from harness.checkpoint import Checkpoint, params_beside
from harness.hub import downloaded
from harness.locations import made_once, model_cache


def conv_bn(data: Any, conv: str, norm: str, filters: int, kernel: int, stride: int = 1) -> Any:
    data = mx.sym.Convolution(
        data,
        num_filter=filters,
        kernel=(kernel, kernel),
        stride=(stride, stride),
        pad=(kernel // 2, kernel // 2),
        no_bias=True,
        name=conv,
    )
    return mx.sym.BatchNorm(data, eps=1e-5, fix_gamma=False, name=norm)


def relu(data: Any, name: str) -> Any:
    return mx.sym.Activation(data, act_type="relu", name=name)


def block(data: Any, name: str, layers: list[tuple[int, int, int]], project: bool) -> Any:
    """A residual block of (filters, kernel, stride) layers."""
    branch = data
    for index, layer in enumerate(layers, 1):
        branch = conv_bn(branch, f"{name}_conv{index}", f"{name}_bn{index}", *layer)
        if index < len(layers):
            branch = relu(branch, f"{name}_relu{index}")
    if project:
        stride = max(stride for _, _, stride in layers)
        filters = layers[-1][0]
        data = conv_bn(data, f"{name}_downsample_0", f"{name}_downsample_1", filters, 1, stride)
    # MXNet fuses an addition only into the convolution on its left.
    return relu(mx.sym.elemwise_add(branch, data, name=f"{name}_add"), f"{name}_relu")


def resnet_symbol(depth: int) -> Any:
    """The graph, with each node named after timm's module. It puts out logits."""
    data = relu(conv_bn(mx.sym.var("data"), "conv1", "bn1", 64, 7, 2), "relu1")
    data = mx.sym.Pooling(
        data, pool_type="max", kernel=(3, 3), stride=(2, 2), pad=(1, 1), name="maxpool"
    )
    channels = 64
    for stage, blocks in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
        width = 64 << stage
        for index in range(blocks):
            stride = 2 if stage > 0 and index == 0 else 1
            if depth == 18:
                layers = [(width, 3, stride), (width, 3, 1)]
            else:
                layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            data = block(data, f"layer{stage + 1}_{index}", layers, layers[-1][0] != channels)
            channels = layers[-1][0]
    # MXNet's int8 pooling wants a kernel even when it is global.
    data = mx.sym.Pooling(data, pool_type="avg", global_pool=True, kernel=(7, 7), name="avgpool")
    return mx.sym.FullyConnected(mx.sym.Flatten(data, name="flatten"), num_hidden=1000, name="fc")


def timm_name(variable: str) -> str:
    """layer1.0.bn1.weight for layer1_0_bn1_gamma."""
    name = variable.replace("_", ".").replace("moving.", "running_")
    return name.replace("gamma", "weight").replace("beta", "bias")


def resnet_file(depth: int) -> Path:
    """The symbol file in the user's cache, made on first use."""
    target = model_cache() / f"resnet{depth}-symbol.json"
    repository = f"timm/resnet{depth}.a1_in1k"

    def write_params(path: Path) -> None:
        file = downloaded(repository, lambda: hf_hub_download(repository, "model.safetensors"))
        weights, symbol = load_file(file), resnet_symbol(depth)
        variables = [name for name in symbol.list_inputs() if name != "data"]
        params = {name: mx.nd.array(weights[timm_name(name)]) for name in variables}
        Checkpoint(symbol, params).save_params(path)

    made_once(params_beside(target), write_params)
    return made_once(target, lambda path: resnet_symbol(depth).save(str(path)))
