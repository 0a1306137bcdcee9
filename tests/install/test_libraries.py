"""The installed libraries: what each needs, and the ways of linking to them."""

import re
import shlex
import sys

import pytest

from install_support import build_project, run

HEAVY = re.compile("protobuf|onnx|jpeg|png|tiff|webp|stb|librequant.so")

RUNS_A_MODEL = """
#include <requant/runtime.h>
#include <iostream>

int main(int, char** argv) try {
  const requant::Session session(requant::LOAD(argv[1]));
  const requant::Tensor zeros({1, 1, 28, 28}, std::vector<float>(784));
  std::cout << requant::ToString(session.Run({{"data", zeros}}).at(0).tensor.shape());
} catch (const requant::Error& error) {
  std::cout << (error.kind() == requant::ErrorKind::kUnsupported) << ' ' << error.what();
}
"""


def dynamic(tag, binary):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", binary))


def flags_for(package, prefix):
    found = run(
        "pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    )
    return shlex.split(found)


def compile_program(job, prefix, *flags):
    (job / "main.cc").write_text(RUNS_A_MODEL)
    run("c++", "-std=c++17", "main.cc", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "main", cwd=job)
    return job / "main"


@pytest.fixture
def models(prefix, job):
    """The job's folder, with its model also in int8 and as ONNX."""
    for command in [
        "quantize fashion --calib x.npy --method naive -o int8-symbol.json",
        "convert fashion -o float.onnx",
    ]:
        run(prefix / "bin/requant", *command.split(), cwd=job)
    return job


@pytest.mark.parametrize(
    "name", ["librequant.so", "librequant_runtime.so", "librequant_predict.so"]
)
def test_a_soname_has_a_version(prefix, name):
    [soname] = dynamic("SONAME", prefix / "lib" / name)
    assert re.fullmatch(rf"{name}(\.\d+)+", soname)
    assert (prefix / "lib" / soname).samefile(prefix / "lib" / name)


def test_only_the_whole_library_needs_protobuf_and_picture_libraries(prefix):
    assert HEAVY.search(" ".join(dynamic("NEEDED", prefix / "lib/librequant.so")))
    for name in ("librequant_runtime.so", "librequant_predict.so"):
        loaded = run("ldd", prefix / "lib" / name)
        assert "not found" not in loaded
        assert HEAVY.findall(" ".join(re.findall(r"(\S+) =>", loaded))) == []


def test_a_program_that_only_runs_models(prefix, models):
    flags = flags_for("requant-runtime", prefix)
    program = compile_program(models, prefix, "-DLOAD=LoadCheckpoint", *flags)
    assert HEAVY.findall(" ".join(dynamic("NEEDED", program))) == []
    for model in ("fashion", "int8-symbol.json"):
        assert run(program, model, cwd=models) == "[1,10]"
    assert run(program, "float.onnx", cwd=models).startswith("1 float.onnx: this is an ONNX file")


def test_cmake_has_a_target_for_the_runtime(prefix, job):
    (job / "main.cc").write_text(RUNS_A_MODEL.replace("LOAD", "LoadCheckpoint"))
    (job / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(mine CXX)\nfind_package(requant REQUIRED)\n"
        "add_executable(main main.cc)\ntarget_link_libraries(main PRIVATE requant::runtime)\n"
    )
    program = build_project(job, prefix) / "main"
    assert HEAVY.findall(" ".join(dynamic("NEEDED", program))) == []
    assert run(program, "fashion", cwd=job) == "[1,10]"


def test_one_flag_links_the_whole_library(prefix, models):
    flags = flags_for("requant", prefix)
    assert [flag for flag in flags if flag.startswith("-l")] == ["-lrequant"]
    program = compile_program(models, prefix, "-DLOAD=Load", *flags)
    assert run(program, "float.onnx", cwd=models) == "[1,10]"
    assert "this one with LoadOptions::params" in run(program, "x-0000.params")


def test_a_plugin_serves_a_program_that_only_runs_models(prefix, job):
    (job / "plugin.cc").write_text("""
#include <requant/plugin.h>
void Refuse(requant::Graph& graph) { requant::Fail("I saw {}", graph.outputs[0].name); }
REQUANT_REGISTER_PASS(Refuse);
""")
    flags = flags_for("requant-plugin", prefix)
    run("c++", "-std=c++17", "-shared", "-fPIC", "plugin.cc", *flags, "-o", "plugin.so", cwd=job)
    flags = ["-Wl,--no-as-needed", job / "plugin.so", *flags_for("requant-runtime", prefix)]
    program = compile_program(job, prefix, "-DLOAD=LoadCheckpoint", *flags)
    assert "I saw scores_output" in run(program, "fashion", cwd=job)
    command = ["inspect", "fashion", "--plugin", "plugin.so"]
    assert "I saw scores_output" in run(prefix / "bin/requant", *command, cwd=job, status=1)


def test_errors_are_caught_after_dlopen_of_the_whole_library(prefix):
    script = f"""
import ctypes, os
ctypes.CDLL("{prefix}/lib/librequant.so", os.RTLD_NOW | os.RTLD_DEEPBIND)
predict = ctypes.CDLL("{prefix}/lib/librequant_predict.so")
handle = ctypes.byref(ctypes.c_void_p())
print(predict.MXPredCreate(b"no JSON", b"", 0, 1, 0, 0, None, None, None, handle))
"""
    assert run(sys.executable, "-c", script) == "-1\n"
