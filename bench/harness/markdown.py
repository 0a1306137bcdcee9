"""Prints results as Markdown, ready for the docs."""

from collections.abc import Iterable


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(titles)
    print("|" + "---|" * len(titles))
