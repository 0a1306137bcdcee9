"""Whole quantized models on Arm, under qemu, beside this machine. `./dev test arm` runs these."""

import subprocess

import numpy as np
import pytest

from accuracy.cases import CASES
from harness.locations import CHECKOUT
from inner_loops import TILES, assert_tight, loops_with

CONVOLUTIONAL = ["cifar_resnet20_v2", "vww", "ppocr", "mtcnn_det3", "sr_ees", "mobilenet05"]
OTHERS = ["mnist_lstm", "vittrack", "minilm"]


def on_arm(*args):
    command = ["qemu-aarch64", CHECKOUT / "build/arm/bin/requant", *args]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def model_arguments(case):
    model, *params = case.files()
    return [model, "--params", *params] if params else [model]


def outputs_of(program, model, feed, folder):
    inputs = []
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
        inputs += ["--input", f"{name}={folder / name}.npy"]
    program("run", *model, *inputs, "-o", folder / "outputs.npz")
    with np.load(folder / "outputs.npz") as outputs:
        return dict(outputs)


def quantized(program, case, folder):
    (feed,) = case.samples("calibration", 1).feeds
    np.savez(folder / "calibration.npz", **feed)
    shapes = [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in feed.items()]
    target = folder / "int8-symbol.json"
    flags = ["--calib", folder / "calibration.npz", "--mode", "full", "-o", target]
    program("quantize", *model_arguments(case), "--allow-damage", *shapes, *flags)
    return target


def another_feed(case):
    """Of the shapes that were calibrated."""
    (seen,), (feed,) = (case.samples(split, 1).feeds for split in ("calibration", "evaluation"))
    return {name: np.resize(x, seen[name].shape) for name, x in feed.items()}


def assert_same_bits(requant, model, case, folder):
    assert not requant.json("inspect", model)["cpu_dependent_nodes"]
    feed = another_feed(case)
    here, there = (outputs_of(program, [model], feed, folder) for program in (requant, on_arm))
    for name, expected in here.items():
        assert np.ptp(expected) > 0
        assert there[name].tobytes() == expected.tobytes(), name


@pytest.mark.parametrize("name", CONVOLUTIONAL + OTHERS)
def test_a_quantized_model_gives_the_same_bits(requant, name, tmp_path):
    assert_same_bits(requant, quantized(requant, CASES[name], tmp_path), CASES[name], tmp_path)


def test_so_does_one_that_was_quantized_on_arm(requant, tmp_path):
    case = CASES["mtcnn_det3"]
    model = quantized(on_arm, case, tmp_path)
    assert_same_bits(requant, model, case, tmp_path)


@pytest.mark.parametrize(
    ("cpu", "kernel"),
    [("cortex-a72", "portable widened"), ("neoverse-n1", "dotprod"), ("max", "i8mm")],
)
def test_each_cpu_takes_its_kernel_and_gives_the_same_bits(
    requant, cpu, kernel, tmp_path, monkeypatch
):
    monkeypatch.setenv("QEMU_CPU", cpu)
    case = CASES["cifar_resnet20_v2"]
    model = quantized(requant, case, tmp_path)
    assert_same_bits(requant, model, case, tmp_path)
    assert kernel in on_arm("bench", model, "--profile", "--runs=1")


@pytest.mark.parametrize(("product", "count"), TILES["aarch64"].items())
def test_a_tile_holds_little_but_its_products(product, count):
    library = CHECKOUT / "build/arm/lib/librequant_runtime.so"
    assert_tight(loops_with(product, library, "aarch64-linux-gnu-objdump"), count)


@pytest.mark.parametrize("name", ["cifar_resnet20_v1", "vww", "sr_ees", "mnist_lstm"])
def test_float_layers_agree_closely(requant, name, tmp_path):
    case = CASES[name]
    model, feed = model_arguments(case), another_feed(case)
    here, there = (outputs_of(program, model, feed, tmp_path) for program in (requant, on_arm))
    for output, expected in here.items():
        np.testing.assert_allclose(there[output], expected, atol=1e-4 * np.abs(expected).max())
