"""The library's messages name no flag or command: each front has its own names for the options."""

import re

import pytest

from harness.locations import CHECKOUT

TEXT = r'"((?:[^"\\\n]|\\.)*)"'
FRONTS = ["src/cli/option_names.cc", "python/src/messages.cc"]
LIBRARY = [
    path
    for folder in ("src", "include", "plugin")
    for path in sorted((CHECKOUT / folder).rglob("*"))
    if path.suffix in (".cc", ".h") and not path.is_relative_to(CHECKOUT / "src/cli")
]


def code_of(path):
    return re.sub(r"^ *//.*", "", path.read_text(), flags=re.MULTILINE)


def test_no_text_of_the_library_names_a_flag_or_a_command(requant):
    commands = re.findall(
        r"^  (\w+) ", requant("--help").stdout.split("Commands:")[1], re.MULTILINE
    )
    assert "quantize" in commands
    # A style sheet's variable stands in var(), or before a colon.
    pattern = re.compile(
        rf"(?<!var\()(?<![\w-])--[a-z][\w-]+(?![\w:-])|`requant ({'|'.join(commands)})"
    )
    assert pattern.search("Give the shapes with --shape")
    named = [
        f"{path.relative_to(CHECKOUT)}: {text}"
        for path in LIBRARY
        for text in re.findall(TEXT, code_of(path))
        if pattern.search(text)
    ]
    assert named == []


@pytest.mark.parametrize("front", FRONTS)
def test_a_front_has_a_name_for_each_option_in_a_message(front):
    used = {
        name for path in LIBRARY for name in re.findall(rf"OptionName\(\s*{TEXT}", code_of(path))
    }
    assert "LoadOptions::shapes" in used
    named = re.findall(rf"{{{TEXT},", code_of(CHECKOUT / front))
    assert sorted(named) == sorted(used)
