"""ONNX's own node tests, for the operators that requant claims."""

import json
import os
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

# What requant holds. A case with another type at its border must be refused.
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL", *INTEGERS)
}


class Case(NamedTuple):
    name: str
    operators: frozenset
    has_other_types: bool
    rtol: float
    atol: float
    model: bytes
    data: bytes  # Pickled pairs of input and output arrays.


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def as_arrays(values):
    return [
        numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for x in values
    ]


def generate():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    for test in tests:
        graph = test.model.graph
        other = any(
            v.type.tensor_type.elem_type not in TYPES for v in [*graph.input, *graph.output]
        )
        data = [] if other else [(as_arrays(x), as_arrays(y)) for x, y in test.data_sets]
        name, operators = test.name.removeprefix("test_"), frozenset(operators_of(graph))
        model = test.model.SerializeToString()
        yield Case(name, operators, other, test.rtol, test.atol, model, pickle.dumps(data))


def all_cases():
    """Generating them is slow, so they are kept in the user's cache."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "requant"
    path = folder / f"onnx-{onnx.__version__}-numpy-{np.__version__}-node-cases.pickle"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps([tuple(case) for case in generate()]))
        draft.replace(path)
    cases = (Case(*fields) for fields in pickle.loads(path.read_bytes()))
    return [in_opset_7(case) for case in cases]


def in_opset_7(case):
    """A case has the opset in which its operator last changed, and Not never has."""
    if case.operators != {"Not"}:
        return case
    model = onnx.load_from_string(case.model)
    model.opset_import[0].version = 7
    return case._replace(model=model.SerializeToString())


def claimed_operators():
    command = [sys.executable, "-m", "requant", "ops", "--onnx", "--json"]
    return set(json.loads(subprocess.check_output(command))["operators"])


def unclaimed():
    """Pairs of a pattern for cases' names and words of the error: see unclaimed/README.md."""
    for path in sorted((Path(__file__).parent / "unclaimed").glob("*.txt")):
        for line in path.read_text().splitlines():
            if line and not line.startswith("#"):
                pattern, words = line.split(maxsplit=1)
                yield re.compile(pattern), words
