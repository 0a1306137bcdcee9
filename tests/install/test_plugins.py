"""The example plugin, built against the wheel's headers, in every command."""

import json

import numpy as np
import pytest

from harness.metrics import sqnr_db
from install_support import CHECKOUT, build_example, run

# Two layers, with the signed square root spelled out between them.
MAKE_MODEL = """
import numpy as np, requant
from requant import sym
conv = lambda x, name: sym.Convolution(x, kernel=(1, 1), num_filter=8, no_bias=True, name=name)
x = conv(sym.var("data", shape=(None, 8, 5, 5)), "a")
y = conv(sym.sign(x) * sym.sqrt(sym.abs(x)), "b")
weights = {f"{name}_weight": w[..., None, None] for name, w in np.load("weights.npz").items()}
model = requant.Model.from_symbols({"y": y}, weights)
"""


@pytest.fixture(scope="module")
def installed(from_wheel):
    return run(from_wheel / "python", "-c", "import requant; print(requant.prefix)").strip()


@pytest.fixture(scope="module")
def plugin(installed, tmp_path_factory):
    return (
        build_example("plugin", installed, tmp_path_factory.mktemp("plugin")) / "libsigned_sqrt.so"
    )


@pytest.fixture
def expected(from_wheel, tmp_path):
    """Writes the model and its data, without the plugin. Gives NumPy's result."""
    rng = np.random.default_rng(0)
    data, (a, b) = rng.uniform(-1, 1, (16, 8, 5, 5)).astype(np.float32), rng.normal(size=(2, 8, 8))
    np.save(tmp_path / "x.npy", data)
    np.savez(tmp_path / "weights.npz", a=a, b=b)
    run(from_wheel / "python", "-c", MAKE_MODEL + "model.save('float-symbol.json')", cwd=tmp_path)
    x = np.einsum("oi,nihw->nohw", a, data)
    return np.einsum("oi,nihw->nohw", b, np.sign(x) * np.sqrt(np.abs(x)))


def test_it_needs_no_header_of_the_system_but_the_compilers(plugin):
    headers = run("ninja", "-C", plugin.parent, "-t", "deps")
    assert "third_party/dmlc/parameter.h" in headers
    assert "third_party/fmt/core.h" in headers
    assert "/usr/include/dmlc" not in headers
    assert "/usr/include/fmt" not in headers
    assert f"{CHECKOUT}/include" not in headers


def test_every_command(from_wheel, plugin, expected, tmp_path):
    def requant(command, with_plugin=True):
        flags = ["--plugin", plugin] if with_plugin else []
        text = run(from_wheel / "requant", *command.split(), "--json", *flags, cwd=tmp_path)
        return json.JSONDecoder().raw_decode(text)[0]

    def result_of(model, with_plugin=True):
        requant(f"run {model} --input x.npy -o y.npz", with_plugin)
        return np.load(tmp_path / "y.npz")["y"]

    assert "support" in str(requant("ops signed_sqrt"))
    assert requant("inspect float")["operators"] == {"Convolution": 2, "signed_sqrt": 1}
    assert sqnr_db(expected, result_of("float")) > 90

    requant("calibrate float --calib x.npy -o statistics.npz")
    requant("quantize float --stats statistics.npz --method naive -o int8-symbol.json")
    operators = requant("inspect int8")["operators"]
    assert operators["quantized_signed_sqrt"] == operators["_contrib_quantize_v2"] == 1
    sqnr = sqnr_db(expected, result_of("int8"))
    assert sqnr > 22
    [output] = requant("compare float int8 --data x.npy --report report.html")["outputs"]
    assert output["sqnr_db"] == pytest.approx(sqnr, abs=0.1)
    assert "quantized_signed_sqrt" in str(requant("bench int8 --profile"))

    requant("convert int8 -o int8.onnx")
    np.testing.assert_allclose(
        result_of("int8.onnx", with_plugin=False), result_of("int8"), atol=0.2
    )
    requant("quantize float --calib x.npy -o direct.onnx")
    assert sqnr_db(expected, result_of("direct.onnx", with_plugin=False)) > 22


def test_python(from_wheel, plugin, expected, tmp_path):
    script = f"""
import requant
requant.load_plugin({str(plugin)!r})
{MAKE_MODEL}
int8 = requant.quantize(model, "x.npy")
assert "quantized_signed_sqrt" in int8.summary().operators
np.save("y.npy", requant.Session(int8).run(np.load("x.npy"))["y"])
"""
    run(from_wheel / "python", "-c", script, cwd=tmp_path)
    assert sqnr_db(expected, np.load(tmp_path / "y.npy")) > 22


def test_a_plugin_for_another_version_is_refused(from_wheel, plugin, tmp_path):
    version = run(from_wheel / "requant", "--version").split()[1]
    other = "9" + version[1:]
    mark = "requant plugin for version "
    (tmp_path / "other.so").write_bytes(
        plugin.read_bytes().replace((mark + version).encode(), (mark + other).encode())
    )
    text = run(from_wheel / "requant", "ops", "--plugin", tmp_path / "other.so", status=1)
    assert f"was built for requant {other}, but this is {version}" in text
    text = run(from_wheel / "requant", "ops", "--plugin", CHECKOUT / "LICENSE", status=1)
    assert "must be a shared library" in text


def compile_plugin(prefix, folder, source):
    (folder / "faulty.cc").write_text(source)
    flags = ["-std=c++17", "-shared", "-fPIC", "-DFMT_HEADER_ONLY", "-DDMLC_CORE_USE_CMAKE"]
    includes = [f"-I{prefix}/include", f"-I{prefix}/include/requant/third_party"]
    run("c++", *flags, *includes, "faulty.cc", "-o", "faulty.so", cwd=folder)


def test_a_library_without_the_mark_is_refused_before_it_runs(prefix, job):
    compile_plugin(prefix, job, "[[gnu::constructor]] void Start() { __builtin_trap(); }")
    text = run(prefix / "bin/requant", "ops", "--plugin", "faulty.so", cwd=job, status=1)
    assert "includes requant/plugin.h" in text


def test_extending_an_unknown_operator_is_refused(prefix, job):
    source = """
#include <requant/plugin.h>
REQUANT_EXTEND_OP(Convolutoin).alias({"conv"});
"""
    compile_plugin(prefix, job, source)
    text = run(prefix / "bin/requant", "ops", "--plugin", "faulty.so", cwd=job, status=1)
    assert "'faulty.so' extends 'Convolutoin', but there is no such operator" in text


def test_a_faulty_pass_is_named(prefix, job):
    source = """
#include <requant/plugin.h>
void RenameOutput(requant::Graph& graph) { graph.outputs[0].name = "other"; }
REQUANT_REGISTER_PASS(RenameOutput);
"""
    compile_plugin(prefix, job, source)
    text = run(
        prefix / "bin/requant", "inspect", "fashion", "--plugin", "faulty.so", cwd=job, status=1
    )
    assert "the pass 'RenameOutput' failed: it changed the model's inputs or outputs" in text
