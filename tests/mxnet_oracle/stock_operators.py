"""Asks MXNet what it takes of each of requant's operators, in the form of the library's list.

python tests/mxnet_oracle/stock_operators.py build/bin/requant
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import mxnet as mx

LIST = Path(__file__).parents[2] / "src/format/symbol/stock_operators.inc"
HEAD = """\
// What MXNet 1.9.1 takes of requant's operators: a name, and then its attributes, each with its
// choices if it has any, and with "!" if it is required. tests/mxnet_oracle/stock_operators.py
// writes this file.
"""


def attributes_of(name):
    """Their types. The parser, which lists them for an unknown one, knows more than the manual."""
    documented = mx.operator.get_operator_arguments(name)
    types = dict(zip(documented.names, documented.types, strict=True))
    node = {"op": name, "name": "n", "attrs": {"unknown": "1"}, "inputs": []}
    version = {"mxnet_version": ["int", 10901]}
    symbol = {"nodes": [node], "arg_nodes": [], "heads": [[0, 0, 0]], "attrs": version}
    try:
        mx.sym.load_json(json.dumps(symbol))
    except (mx.MXNetError, ValueError, IndexError) as error:
        types |= dict(re.findall(r"^(\w+) : (.*)$", str(error), re.MULTILINE))
    return {key: kind for key, kind in types.items() if not re.match("NDArray|Symbol", kind)}


def word_for(key, kind):
    choices = re.match(r"\{(.*?)\}", kind)
    values = "=" + "|".join(re.findall(r"\w+", choices[1])) if choices else ""
    return ("!" if kind.endswith("required") else "") + key + values


def list_text(program):
    listed = json.loads(subprocess.check_output([program, "ops", "--json"]))["operators"]
    known = set(mx.operator.get_all_registered_operators())
    lines = []
    for operator in listed:
        # Quantized operators reach such a file only in the forms that its writer gives them.
        name = operator["name"]
        if name in known and "quantize" not in name:
            words = [word_for(*attribute) for attribute in sorted(attributes_of(name).items())]
            lines.append('"' + " ".join([name, *words]) + '",\n')
    return HEAD + "".join(lines)


if __name__ == "__main__":
    LIST.write_text(list_text(sys.argv[1]))
