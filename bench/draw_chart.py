"""Draws docs/pictures/speed.svg, the README's chart, from a table of docs/benchmarks.md."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
HEADING = "### Two threads"
TITLE = "Time of one run in int8, on two cores with AVX-512 VNNI. Shorter is better."

WIDTH, TOP, LEFT = 660, 44, 110
LONGEST_BAR, BAR_HEIGHT, ROW_HEIGHT = 380, 15, 44
OURS, PEER = "#1f6feb", "#9aa4af"


def read_times(page: str) -> dict[str, dict[str, float]]:
    """Milliseconds by model and tool, from the first table under the heading."""
    table = next(x for x in page.split(HEADING)[1].split("\n\n") if x.startswith("|"))
    header, _, *rows = ([x.strip() for x in line.split("|")[1:-1]] for line in table.splitlines())
    return {
        model: {
            tool: float(cell)
            for tool, cell in zip(header[1:], cells, strict=True)
            if tool != "ratio" and cell != "-"
        }
        for model, *cells in rows
    }


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_row(top: int, model: str, times: dict[str, float]) -> list[str]:
    """Each model has its own scale, since their times differ thirtyfold."""
    peer = min((tool for tool in times if tool != "requant"), key=lambda tool: times[tool])
    scale = LONGEST_BAR / max(times["requant"], times[peer])
    shapes = [text(LEFT - 10, top + BAR_HEIGHT + 5, model, 'text-anchor="end"')]
    for y, tool, colour in [(top, "requant", OURS), (top + BAR_HEIGHT + 2, peer, PEER)]:
        length = times[tool] * scale
        size = f'width="{length:.0f}" height="{BAR_HEIGHT}"'
        shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{colour}"/>')
        shapes.append(text(LEFT + length + 6, y + BAR_HEIGHT - 3, f"{times[tool]:g} ms, {tool}"))
    return shapes


def main() -> None:
    models = read_times((DOCS / "benchmarks.md").read_text())
    size = f'width="{WIDTH}" height="{TOP + ROW_HEIGHT * len(models)}"'
    font = 'font-family="sans-serif" font-size="13" fill="#1f2328"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
        f'<rect {size} fill="white"/>',  # Keeps the text legible on a dark page.
        text(16, 24, TITLE, 'font-weight="bold"'),
    ]
    for index, (model, times) in enumerate(models.items()):
        lines += draw_row(TOP + ROW_HEIGHT * index, model, times)
    (DOCS / "pictures/speed.svg").write_text("\n".join([*lines, "</svg>\n"]))


if __name__ == "__main__":
    main()
