"""Quantizes MXNet and ONNX models to int8, and runs them."""

from requant._binding import prefix

# isort: split
from requant import _core, mxnet, ops, sym
from requant._calibration import Calibration, calibrate
from requant._compare import Comparison, OutputError, Speed, compare
from requant._core import Error, QTensor
from requant._model import Model, ModelSummary, NodeInfo, TensorInfo, load, load_plugin
from requant._quantize import GoalMissedError, quantize
from requant._recipe import NodeRecipe, Recipe, choose_recipe, quantize_graph, set_calibration_table
from requant._session import Session
from requant._state import StatefulSession, state_pairs

__version__: str = _core.version()

__all__ = [
    "Calibration",
    "Comparison",
    "Error",
    "GoalMissedError",
    "Model",
    "ModelSummary",
    "NodeInfo",
    "NodeRecipe",
    "OutputError",
    "QTensor",
    "Recipe",
    "Session",
    "Speed",
    "StatefulSession",
    "TensorInfo",
    "calibrate",
    "choose_recipe",
    "compare",
    "load",
    "load_plugin",
    "mxnet",
    "ops",
    "prefix",
    "quantize",
    "quantize_graph",
    "set_calibration_table",
    "state_pairs",
    "sym",
]
