"""What scripts and C programs may rely on. Add to it, but change and remove nothing here."""

import ctypes
import re

import pytest

from demo_model import DEMO_MODEL

SHARED = "--help --json --threads= --plugin="
MODEL = "--params= --shape= --output="
DATA = "--limit= --batch= --preset= --resize= --crop= --letterbox= --mean= --std= --bgr"
# A flag that ends in = takes a value.
FLAGS = {
    "quantize": f"""MODEL {MODEL} {DATA} -o= --calib= --method= --mode= --target= --exclude=
        --exclude-op= --stats= --ranges= --save-ranges= --min-sqnr= --max-drop= --labels= --data=
        --max-seconds= --max-trials= --report= --kind= --allow-damage""",
    "calibrate": f"MODEL {MODEL} {DATA} -o= --calib= --stats=",
    "run": f"MODEL {MODEL} -o= --input= --no-fuse",
    "compare": f"""FLOAT INT8 {MODEL} {DATA} --data= --labels= --int8-params= --report= --kind=
        --allow-damage""",
    "convert": f"MODEL {MODEL} {DATA} -o= --data=",
    "inspect": f"MODEL {MODEL}",
    "bench": f"MODEL {MODEL} --runs= --warmup= --input= --cache= --profile --no-fuse",
    "ops": "NAME --onnx",
}
CHOICES = {
    "--method": "auto naive entropy percentile mse none",
    "--mode": "smart full",
    "--target": "requant mxnet onnx",
    "--preset": "imagenet",
}

NUMBER, NULL = float, type(None)
TENSORS = [{"name": str, "shape": list, "dtype": str}]
ERROR = {"name": str, "sqnr_db": NUMBER, "max_abs_error": NUMBER, "agreement": NUMBER, "kind": str}
CHECK = {
    "samples": int,
    "outputs": [ERROR | {"mean_cosine": NULL, "worst_cosine": NULL}],
    "float_accuracy": NUMBER,
    "int8_accuracy": NUMBER,
    "verdict": str,
    "damage": list,
    "doubts": list,
    "nodes_at_fault": list,
    "speed": {"float_ms": NUMBER, "int8_ms": NUMBER, "faster": bool},
}
LAYERS = {"int8_layers": list, "float_layers": list}
OPERATOR = {"name": str, "aliases": list, "description": str, "quantizable": str}
OPERATOR |= {"inputs": [str], "outputs": [str], "attributes": list}
STEP = {"name": str, "op": str, "kernel": str, "median_ms": NUMBER, "multiply_adds": int}
# By call, a part of what --json prints. A list's first element stands for all.
REPORTS = {
    "quantize {float} --calib {x} --labels {labels} --limit 4 --min-sqnr 1 --max-drop 100"
    " -o {out}/q-symbol.json": {
        "files": [str],
        **LAYERS,
        "bytes_before": int,
        "bytes_after": int,
        "warnings": list,
        "check": CHECK,
        "goal": {"is_met": bool, "sqnr_db": NUMBER, "drop": NUMBER, "trials": int},
    },
    "calibrate {float} --calib {x} --limit 2 -o {out}/s.npz": {"files": [str], "samples": int},
    "run {int8} --input {x} -o {out}/y.npz": {"files": [str], "outputs": TENSORS},
    "compare {float} {int8} --data {x} --labels {labels} --limit 4": CHECK,
    "convert {int8} -o {out}/q.onnx": {"files": [str], "warnings": list, "check": {"samples": int}},
    "inspect {int8}": {
        "inputs": TENSORS,
        "outputs": TENSORS,
        "operators": {"_contrib_quantized_conv": int},
        **LAYERS,
        "has_parameters": bool,
        "parameter_count": int,
        "parameter_bytes": int,
        "cpu_dependent_nodes": list,
        "batch_dependent_nodes": list,
    },
    "bench {int8} --runs 1 --profile": {
        **dict.fromkeys(["median_ms", "min_ms", "max_ms", "load_ms", "peak_memory_mb"], NUMBER),
        "runs": int,
        "threads": int,
        "isa": str,
        "inputs": TENSORS,
        "profile": [STEP | {"gmac_per_s": NULL}],
    },
    "ops": {"operators": [OPERATOR]},
    "ops Pooling": OPERATOR | {"attributes": [{"name": str, "type": str, "description": str}]},
    "ops --onnx": {"operators": [str]},
}

C_FUNCTIONS = """MXGetLastError MXPredCreate MXPredCreateEx MXPredCreatePartialOut
    MXPredCreateMultiThread MXPredReshape MXPredGetOutputShape MXPredGetOutputType MXPredSetInput
    MXPredForward MXPredPartialForward MXPredGetOutput MXPredSetMonitorCallback MXPredFree
    MXNDListCreate MXNDListGet MXNDListFree"""


@pytest.mark.parametrize("command", FLAGS)
def test_flags(requant, command):
    text = requant(command, "--help").stdout
    offered = re.findall(r"^  (?:-h,)?([\w-]+)( (?!Excludes)\S)?", text, re.MULTILINE)
    words = [name + "=" * bool(value and name[0] == "-") for name, value in offered]
    pinned = f"{SHARED} {FLAGS[command]}".split()
    assert [word for word in pinned if word not in words] == []
    assert [x for x in words if x.isupper()] == [x for x in pinned if x.isupper()]


@pytest.mark.parametrize("flag", CHOICES)
def test_choices_and_exit_statuses(fails, flag):
    call = ["quantize", "absent", "--calib", "x.npy", "-o", "q-symbol.json", flag]
    for choice in CHOICES[flag].split():
        assert "absent" in fails(*call, choice, status=1)
    assert "unheard" in fails(*call, "unheard", status=2)


def assert_has(actual, pinned, where):
    if isinstance(pinned, dict):
        for key, inner in pinned.items():
            assert key in actual, f"{where}.{key}"
            assert_has(actual[key], inner, f"{where}.{key}")
    elif isinstance(pinned, list):
        assert_has(actual[0], pinned[0], f"{where}[]")
    else:
        assert type(actual) is pinned or (pinned, type(actual)) == (NUMBER, int), where


@pytest.mark.parametrize("call", REPORTS, ids=lambda call: call.split(" {")[0])
def test_the_keys_of_json(requant, int8_model, data, out, call):
    names = {"float": DEMO_MODEL, "int8": int8_model, "x": data.test, "labels": data.labels}
    report = requant.json(*(word.format(**names, out=out) for word in call.split()))
    assert_has(report, REPORTS[call], "")


def test_the_c_library_s_symbols(requant):
    library = ctypes.CDLL(str(requant.path.parents[1] / "lib/librequant_predict.so"))
    assert [name for name in C_FUNCTIONS.split() if not hasattr(library, name)] == []
