"""The manual's commands, on small stand-ins under the names that it uses."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cli_support import write_model
from harness.locations import CHECKOUT
from manual import Use, blocks, run_in_shell


def write_classifier(folder, name, rng):
    calls = [
        ("Convolution", "conv0", ["data", "conv0_weight"]),
        ("relu", "relu0", ["conv0"]),
        ("FullyConnected", "pred_fc", ["relu0", "pred_fc_weight"]),
    ]
    attrs = {
        "data": {"__shape__": "(0, 3, 224, 224)"},
        "conv0": {"kernel": "(4, 4)", "stride": "(56, 56)", "num_filter": "8", "no_bias": "True"},
        "pred_fc": {"num_hidden": "3", "no_bias": "True"},
    }
    params = {"conv0_weight": rng.normal(size=(8, 3, 4, 4)), "pred_fc_weight": rng.random((3, 128))}
    write_model(folder, ["data"], calls, name=name, attrs=attrs, params=params)


@pytest.fixture(scope="module")
def stand_ins(requant, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    for name in ("model", "ocr", "resnet18", "resnet50", "fashion"):
        write_classifier(folder, name, np.random.default_rng(1))
    write_model(folder, ["left", "right"], [("_minus", "y", ["left", "right"])], name="stereo")
    for name in ("pictures", "other", "monday", "tuesday"):
        (folder / name).mkdir()
        for index in range(4):
            pixels = rng.integers(0, 256, (24, 32, 3), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    (folder / "other/labels.tsv").write_text("".join(f"{n}.png\t{n % 3}\n" for n in range(4)))
    np.save(folder / "labels.npy", [0, 1])
    for name in ("feeds", "batches"):
        (folder / name).mkdir()
    for name in ("data", "other", "calib", "test", "x", "a", "b", "feeds/0", "batches/0"):
        np.save(folder / f"{name}.npy", rng.random((2, 3, 224, 224), np.float32))

    requant("convert", "model", "-o", "model.onnx", cwd=folder)
    for name in ("version-RFB-320", "minilm", "mobilenetv3"):
        shutil.copy(folder / "model.onnx", folder / f"{name}.onnx")
    flags = ["--calib", "pictures", "--preset", "imagenet", "-o", "int8-symbol.json"]
    requant("quantize", "model", *flags, cwd=folder)
    return folder


@pytest.fixture
def job(stand_ins, tmp_path):
    return shutil.copytree(stand_ins, tmp_path / "job")


@pytest.mark.parametrize("block", blocks(Use.COMMANDS), ids=str)
def test_commands_succeed_and_write_their_files(requant, job, block):
    written = re.findall(r"(?:-o|--report|--save-ranges) (\S+)", block.text)
    for name in written:
        (job / name).unlink(missing_ok=True)
    assert "DAMAGED" not in run_in_shell(block, job, requant.path.parent)
    assert [name for name in written if not (job / name).exists()] == []


@pytest.mark.parametrize("page", sorted({block.page for block in blocks(Use.TRANSCRIPT)}))
def test_a_pages_commands_print_the_lines_that_it_shows(requant, job, page):
    def labels(output):
        return set(re.findall(r"^(\w[\w ]*?)  ", output, re.MULTILINE))

    for block in (block for block in blocks(Use.TRANSCRIPT) if block.page == page):
        for step in block.text.replace("\\\n", "").split("$ ")[1:]:
            command, shown = step.split("\n", 1)
            printed = run_in_shell(replace(block, text=command), job, requant.path.parent)
            # The stand-ins are sound.
            assert labels(shown) - {"at fault", "repair"} <= labels(printed), command


def test_linking_a_c_program_again(requant, tmp_path):
    [block] = blocks(Use.LINKING)
    (tmp_path / "build").symlink_to(requant.path.parents[1])
    (tmp_path / "program.c").write_text(
        "#include <requant/c_predict_api.h>\nint main(void) { return !MXGetLastError(); }\n"
    )
    subprocess.run(["cc", f"-I{CHECKOUT}/include", "-c", "program.c"], cwd=tmp_path, check=True)
    run_in_shell(block, tmp_path, requant.path.parent)
    assert subprocess.run(tmp_path / "program", cwd="/", check=False).returncode == 0


def test_the_file_of_ranges(requant, job):
    [block] = blocks(Use.RANGES)
    (job / "given.json").write_text(block.text)
    flags = ["--ranges", "given.json", "--save-ranges", "used.json", "-o", "q-symbol.json"]
    requant("quantize", "model", *flags, cwd=job)
    used = json.loads((job / "used.json").read_text())["ranges"]
    for name, ends in json.loads(block.text)["ranges"].items():
        assert used[name] == pytest.approx(ends)


def test_the_stamp(stand_ins):
    [block] = blocks(Use.STAMP)
    shown = json.loads(f"{{{block.text}}}")["requant"]
    real = json.loads((stand_ins / "int8-symbol.json").read_text())["requant"]
    assert list(shown) == list(real)
    assert shown["format_version"] == real["format_version"]
