"""The scripts in examples/hugging_face, run as a user would."""

import subprocess
import sys

import pytest

import requant
from harness import hub
from harness.locations import CHECKOUT


def run_example(name, folder, *arguments):
    """The figures that it prints, by name."""
    script = CHECKOUT / "examples/hugging_face" / f"{name}.py"
    done = subprocess.run(
        [sys.executable, script, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    summary = requant.load(folder / f"{name}-int8-symbol.json").summary()
    assert summary.int8_layers
    assert not summary.float_layers
    assert not summary.cpu_dependent_nodes
    assert not summary.batch_dependent_nodes
    return {
        key: float(value) for key, value in (line.split(": ") for line in done.stdout.splitlines())
    }


@pytest.fixture(autouse=True)
def _needs_the_hub():
    hub.onnx_file(hub.MINILM)


def test_distilbert_keeps_its_accuracy(shared, tmp_path):
    figures = run_example(
        "distilbert", tmp_path, shared("text/sst2_train_500.tsv"), shared("text/sst2_dev.tsv")
    )
    assert figures["float accuracy"] > 0.9
    assert figures["int8 accuracy"] >= 0.99 * figures["float accuracy"]


def test_minilm_keeps_its_correlation(shared, tmp_path):
    figures = run_example(
        "minilm", tmp_path, shared("text/sst2_train_500.tsv"), shared("text/stsb_dev.tsv")
    )
    assert figures["float correlation"] > 0.85
    assert figures["int8 correlation"] >= 0.99 * figures["float correlation"]


@pytest.mark.parametrize("name", ["resnet50", "vit"])
def test_classifiers_stay_close_to_float(shared, tmp_path, name):
    for split in ("calibration", "evaluation"):
        (tmp_path / split).mkdir()
        for picture in sorted(shared(f"pictures/{split}").glob("*.jpg"))[:12]:
            (tmp_path / split / picture.name).symlink_to(picture)
    figures = run_example(name, tmp_path, "calibration", "evaluation")
    assert figures["SQNR in dB"] > 20
    assert figures["same best class"] > 0.9
