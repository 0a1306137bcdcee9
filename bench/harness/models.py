"""The seven trained classifiers on which requant is held against MXNet."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import datasets
from harness.checkpoint import Checkpoint, params_beside
from harness.locations import shared_data
from harness.resnet import resnet_file


@dataclass(frozen=True)
class TrainedModel:
    name: str
    files: Callable[[], tuple[Path, Path]]  # symbol and parameters; found only when asked for
    samples: Callable[[datasets.Split, int], datasets.Samples]
    mxnet_can_fuse_sums: bool = True

    def arguments(self) -> list[object]:
        """How requant's command line names the model."""
        symbol_file, params_file = self.files()
        return [symbol_file, "--params", params_file]

    def checkpoint(self) -> Checkpoint:
        stored = Checkpoint.load(*self.files())
        # MobileNet's file holds whole numbers as int8, which its authors read as float32.
        params = {name: array.astype("float32") for name, array in stored.params.items()}
        return Checkpoint(stored.symbol, params)


def resnet(depth: int) -> Callable[[], tuple[Path, Path]]:
    def files() -> tuple[Path, Path]:
        symbol_file = resnet_file(depth)
        return symbol_file, params_beside(symbol_file)

    return files


def pretrained(folder_name: str) -> Callable[[], tuple[Path, Path]]:
    def files() -> tuple[Path, Path]:
        folder = shared_data(f"mxnet/pretrained/{folder_name}")
        (symbol_file,) = folder.glob("*.json")
        (params_file,) = folder.glob("*.params")
        return symbol_file, params_file

    return files


MODELS = {
    model.name: model
    for model in [
        TrainedModel("resnet18", resnet(18), datasets.imagenet),
        TrainedModel("resnet50", resnet(50), datasets.imagenet),
        TrainedModel("mobilenet05", pretrained("imagenet_mobilenet05_int8w"), datasets.imagenet),
        TrainedModel("cifar_resnet20_v1", pretrained("cifar_resnet20_v1"), datasets.cifar_sized),
        # With its additions fused, MXNet's outputs are noise (0 dB), in float and in int8.
        TrainedModel(
            "cifar_resnet20_v2",
            pretrained("cifar_resnet20_v2"),
            datasets.cifar_sized,
            mxnet_can_fuse_sums=False,
        ),
        TrainedModel("lenet_2015", pretrained("mnist_lenet_2015"), datasets.mnist),
        TrainedModel("lenet_small", pretrained("mnist_lenet_small"), datasets.mnist),
    ]
}
