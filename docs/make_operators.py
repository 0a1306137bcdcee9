"""Turns the output of `requant ops --json` into docs/operators.md."""

import json
import sys
from typing import Any

INTRODUCTION = """\
# Operators

This page is generated from the registry. `requant ops NAME` also gives each attribute's type and
default. The names are MXNet's, and those that MXNet lacks begin with `_requant_`. An ONNX file's
nodes [are translated](onnx.md#operators-that-are-read) into these.
"""

SECTIONS = {
    "must": "Layers that run in int8",
    "support": "Operators that run in int8 between such layers",
    "none": "Other operators",
    "quantized": "Quantized operators",
}


def section_of(operator: dict[str, Any]) -> str:
    return "quantized" if "quantize" in operator["name"] else str(operator["quantizable"])


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def row(operator: dict[str, Any]) -> str:
    cells = [
        listed([operator["name"], *operator["aliases"]]),
        operator["description"].replace("|", "\\|").replace("*", "\\*"),
        listed(operator["inputs"]),
        listed([attribute["name"] for attribute in operator["attributes"]]),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    operators = json.load(sys.stdin)["operators"]
    print(INTRODUCTION, end="")
    for section, title in SECTIONS.items():
        print(f"\n## {title}\n")
        print("| name and aliases | what it does | inputs | attributes |\n|---|---|---|---|")
        for operator in operators:
            if section_of(operator) == section:
                print(row(operator))


if __name__ == "__main__":
    main()
