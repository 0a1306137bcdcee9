"""The manual's links, its lists, and that no example escapes the tests."""

import re
import subprocess
import sys

import pytest

from harness.locations import CHECKOUT
from manual import BLOCKS, FENCED, PAGES, Use, blocks

DOCS = CHECKOUT / "docs"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda x: str(x.relative_to(CHECKOUT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    pictures = [(file, "") for file in re.findall(r'<img src="(.*?)"', prose(page))]
    return re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose(page)) + pictures


def test_every_block_has_a_use():
    assert [str(block) for block in BLOCKS if block.use is None] == [], "see tests/manual.py"
    assert [page.name for page in PAGES if re.search("```|~~~", prose(page))] == []


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:bench|examples|include|plugin|src|tests)/[\w./]*)`", prose(page))
    roots = [CHECKOUT, CHECKOUT / "include/requant", page.parent]
    named = set(named) - {"include/requant/third_party"}  # Only installing makes it.
    assert [name for name in named if not any((root / name).exists() for root in roots)] == []


def test_the_readme_leads_to_every_page():
    linked = {CHECKOUT / file for file, _ in links(CHECKOUT / "README.md")}
    assert set(DOCS.rglob("*.md")) - linked == set()


def test_the_page_of_operators_is_current(requant):
    script = [sys.executable, DOCS / "make_operators.py"]
    page = subprocess.check_output(script, input=requant("ops", "--json").stdout, text=True)
    is_current = page == (DOCS / "operators.md").read_text()
    assert is_current, "run: requant ops --json | python3 docs/make_operators.py >docs/operators.md"


def test_the_flags_are_those_of_the_program(requant):
    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z\d-]*", text))

    page = (DOCS / "command-line.md").read_text()
    commands = re.findall(r"^\| \[`(\w+)", page, re.MULTILINE)
    overview = requant("--help").stdout
    assert commands == re.findall(r"^  (\w+) ", overview, re.MULTILINE)
    assert flags(page) == flags(overview + "".join(requant(x, "--help").stdout for x in commands))


@pytest.mark.parametrize("block", blocks(Use.DEV), ids=str)
def test_dev_has_the_commands(block):
    usage = subprocess.check_output([CHECKOUT / "dev", "--help"], text=True)
    for command in re.findall(r"\./dev (\w+)", block.text):
        assert f"\n  {command} " in usage


@pytest.mark.parametrize("block", blocks(Use.EXCERPT), ids=str)
def test_an_excerpt_is_from_the_example(block):
    example = "signed_sqrt.cc" if block.page == "cpp.md" else "khatri_rao.cc"
    source = " ".join((CHECKOUT / "examples/plugin" / example).read_text().split())
    for piece in re.split(r"// \.\.\.|\n\n(?=REQUANT_)", block.text):
        assert " ".join(piece.split()) in source
