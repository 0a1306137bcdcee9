"""The examples of docs/cpp.md and docs/eager.md, in a stand-in for the checkout and the home."""

import re
import shutil

import numpy as np
import pytest

from demo_model import copy_demo_model
from install_support import BUILD, CHECKOUT, build_project, built, run
from manual import Use, blocks, run_in_shell

# What a page's example takes for granted, and what shows its result.
AROUND = {
    "cpp.md": (
        "const requant::Tensor tensor({1, 1, 28, 28}, std::vector<float>(784));",
        "std::cout << requant::ToString(outputs.at(0).tensor.shape()) << '\\n';",
    ),
    "eager.md": ("", "for (const float x : values.ToVector<float>()) std::cout << x << '\\n';"),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """After the commands of docs/cpp.md."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "build").symlink_to(BUILD)
    (folder / "dev").symlink_to(shutil.which("true"))  # It has been run.
    for name in ("plugin", "quantize"):
        shutil.copytree(CHECKOUT / "examples" / name, folder / "examples" / name)
    copy_demo_model(folder, "model")
    np.save(folder / "data.npy", np.random.default_rng(0).random((8, 1, 28, 28), np.float32))
    run(built("bin/requant"), "convert", "model", "-o", "model.onnx", cwd=folder)
    printed = [run_in_shell(x, folder, folder / "requant/bin") for x in blocks(Use.INSTALLING)]
    (folder / "printed.txt").write_text("".join(printed))
    return folder


def test_the_commands_build_and_run_both_examples(home):
    printed = (home / "printed.txt").read_text()
    assert "scores_output [1,10]\n" in printed
    assert "5 in int8, 0 in float" in printed


def test_the_prefix_holds_what_the_page_lists(home):
    table = (CHECKOUT / "docs/cpp.md").read_text().split("| in the prefix")[1].split("\n\n")[0]
    listed = re.findall(r"`(\w+/[\w./]+)`", table)
    assert listed
    assert [name for name in listed if not (home / "requant" / name).exists()] == []


def test_the_code_builds_and_gives_what_it_says(home, tmp_path):
    [cmake] = [block for block in blocks(Use.PROGRAM) if block.language == "cmake"]
    examples = [block for block in blocks(Use.PROGRAM) if block.language == "cpp"]
    includes, body = "#include <iostream>\n", ""
    for block in examples:
        before, after = AROUND[block.page]
        includes += "".join(re.findall(r"#include.*\n", block.text))
        body += f"{{\n{before}\n{re.sub('#include.*', '', block.text)}{after}\n}}\n"
    (tmp_path / "main.cc").write_text(f"{includes}int main() {{\n{body}}}\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(mine CXX)\n"
        f"add_executable(my_program main.cc)\n{cmake.text}"
    )

    program = build_project(tmp_path, home / "requant") / "my_program"

    [values] = re.findall(r"// (.*)", examples[-1].text)
    assert run(program, cwd=home).split() == ["[1,10]", "[1,10]", *values.split(", ")]
