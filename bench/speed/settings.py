"""The ways in which each tool can run a model. A short trial picks among a tool's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from speed.folder import SOURCE, Traits

TOOLS = {
    "requant": "requant",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "mxnet": "MXNet",
}


@dataclass(frozen=True)
class Setting:
    tool: str
    recipe: str  # for `make` in the maker's module, or SOURCE for the model as it is
    option: str = ""  # how that is run: `load` in the tool's module knows it
    maker: str = ""  # if another tool makes the file
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def folder_name(self) -> str:
        return SOURCE if self.recipe == SOURCE else f"{self.maker or self.tool}-{self.recipe}"

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.recipe, self.option]))


def of_ncnn(recipe: str) -> list[Setting]:
    return [Setting("ncnn", recipe, option) for option in ("winograd", "direct")]


def of_mxnet(recipe: str) -> list[Setting]:
    # The naive engine saves handing each operator to another thread.
    return [
        Setting("mxnet", recipe, engine, environment={"MXNET_ENGINE_TYPE": engine})
        for engine in ("ThreadedEnginePerDevice", "NaiveEngine")
    ]


def in_int8(traits: Traits) -> list[Setting]:
    if traits.is_quantized:
        return [Setting(tool, SOURCE) for tool in ("requant", "onnxruntime", "openvino")]
    settings = [
        Setting("requant", "int8"),
        Setting("onnxruntime", "qdq"),
        Setting("openvino", "performance"),
    ]
    if traits.is_convolutional:
        settings += [Setting("onnxruntime", "qoperator"), *of_ncnn("int8")]
        return [*settings, *of_mxnet("smart"), *of_mxnet("full")]
    settings += [Setting("onnxruntime", "dynamic")]
    if traits.is_transformer:
        recipes = ("qdq-products", "fused-dynamic", "fused-qoperator")
        settings += [Setting("onnxruntime", recipe) for recipe in recipes]
        settings += [Setting("openvino", "transformer")]
    return settings


def in_float(traits: Traits) -> list[Setting]:
    if traits.is_quantized:
        return []
    settings = [Setting(tool, SOURCE) for tool in ("requant", "onnxruntime", "openvino")]
    if traits.is_convolutional:
        settings += [*of_ncnn("float"), *of_mxnet("float")]
    if traits.is_transformer:
        settings += [Setting("onnxruntime", "fused")]
    return settings


def exact(traits: Traits) -> list[Setting]:
    """One file with full-range weights, in the two runtimes that can run it without saturating."""
    recipe = SOURCE if traits.is_quantized else "qdq-products" if traits.is_transformer else "qdq"
    return [Setting("requant", recipe, maker="onnxruntime"), Setting("onnxruntime", recipe, "u8u8")]
