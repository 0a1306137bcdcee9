"""Quantized functions that run at once, outside any graph, with the graph operators' kernels."""

from requant._core import (
    add,
    add_relu,
    add_scalar,
    add_scalar_relu,
    dequantize,
    dequantize_linear,
    mul,
    quantize,
    relu,
    set_threads,
    softmax,
)

__all__ = [
    "add",
    "add_relu",
    "add_scalar",
    "add_scalar_relu",
    "dequantize",
    "dequantize_linear",
    "mul",
    "quantize",
    "relu",
    "set_threads",
    "softmax",
]
