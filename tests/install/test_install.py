"""Each of the three ways of installing does the main job."""

import json
import re
import sys
from pathlib import Path

from install_support import CHECKOUT, build_example, check_package, check_program, run

# What manylinux lets a wheel expect of every system.
ALWAYS_THERE = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z)\.so\..*")


def libraries_of(binary):
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary))}


def test_the_wheel(from_wheel, job):
    check_package(from_wheel, job)
    text = run(from_wheel / "python", "-c", "import requant.ray", status=1)
    assert "pip install 'requant[ray]'" in text


def test_the_wheel_carries_its_libraries_under_names_of_its_own(from_wheel):
    [package] = from_wheel.parent.glob("lib/python*/site-packages/requant")
    binaries = [package / "bin/requant", *package.rglob("*.so"), *package.glob("lib/*.so.*")]
    assert len(binaries) == 9
    for binary in binaries:
        for name, path in libraries_of(binary).items():
            if not ALWAYS_THERE.fullmatch(name):
                assert path.resolve().is_relative_to(package.parent.resolve()), (binary, name)
                assert re.match(r"librequant(_runtime)?\.so|lib\w+-[0-9a-f]{8}\.so", name)


def test_the_wheel_has_a_notice_for_each_library(from_wheel):
    [packages] = from_wheel.parent.glob("lib/python*/site-packages")
    notices = packages / "requant/share/doc/requant"
    owners = [file.parent.name for file in notices.glob("*/copyright")]
    packages_of = {"crypto": "libssl", "onnx_proto": "libonnx"}
    carried = {
        re.match(r"lib([a-z_]+)", file.name.lower())[1]
        for file in (packages / "requant.libs").iterdir()
    }
    assert carried > {"dnnl", "gomp", "protobuf"}
    for name in (carried - {"dnnl"}) | {"cli11", "dmlc"}:
        assert any(owner.startswith(packages_of.get(name, f"lib{name}")) for owner in owners), name
    for file in ("LICENSE", "onednn/LICENSE", "nanobind/LICENSE", "common-licenses/GPL-3"):
        assert "Copyright" in (notices / file).read_text()
    [metadata] = packages.glob("requant-*.dist-info/METADATA")
    assert "License-Expression: Apache-2.0" in metadata.read_text()


def test_the_extra_asks_for_the_ray_that_is_tested(wheel):
    command = ["install", "--dry-run", "--no-index", "--quiet", "--report", "-", f"{wheel}[ray]"]
    [entry] = json.loads(run(sys.executable, "-m", "pip", *command))["install"]
    assert entry["requested_extras"] == ["ray"]
    assert entry["metadata"]["provides_extra"] == ["ray"]


def test_one_message_names_all_that_is_missing(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("TIFF", "fmt", "Python")]
    text = run(
        "cmake", "-S", CHECKOUT, "-B", tmp_path, "-DREQUANT_BUILD_PYTHON=ON", *hidden, status=1
    )
    assert text.count("CMake Error") == 1
    assert "sudo apt-get install libfmt-dev libtiff-dev python3-dev\n" in text


def test_cmake_installs_the_program(prefix, job):
    check_program(prefix / "bin/requant", job)
    for name in ("bin/requant", "lib/librequant_mxnet.so", "lib/librequant_predict.so"):
        ours = [path for path in libraries_of(prefix / name).values() if "librequant" in path.name]
        assert {path.resolve().parent for path in ours} == {prefix.resolve() / "lib"}


def test_a_program_finds_the_installed_library(prefix, job):
    program = build_example("quantize", prefix, job) / "example_quantize"
    text = run(program, "fashion-symbol.json", "x.npy", "int8-symbol.json", cwd=job)
    assert text == "scores_output [1,10]\n"
