"""What the compiler made of the micro-kernels, read from the machine code.

A kernel can be exact and still waste most of its time, and a CPU that lacks its instruction will
never show that. So the loops are judged by what else they hold.
"""

import re
import subprocess
from dataclasses import dataclass

# By architecture: each kernel's instruction, and how many of them a turn of its loop has.
TILES = {
    "x86_64": {
        "vpdpbusd .*%ymm": 12,
        "vpdpbusd .*%zmm": 24,
        "vpdpwssd .*%ymm": 12,
        "vpdpwssd .*%zmm": 24,
    },
    "aarch64": {"sdot ": 48, "usmmla ": 16},
}

INSTRUCTION = re.compile(r"^\s*([0-9a-f]+):\t(?:\{vex\} )?(\S+)[ \t]*(.*)$", re.MULTILINE)
BRANCH = re.compile(r"j\w+|b|b\.\w+|[ct]bn?z|ret")
VECTOR = re.compile(r"%[xyz]mm|\b[vqds]\d+\b")
# A load, a broadcast from memory and a move between registers take no arithmetic unit.
FREE = re.compile(r"(vmov\w+|vp?broadcast\w+) [^%]*\([^{]*$|vmov\w+ %\w+,%\w+$|ld(r|p|ur) ")


@dataclass(frozen=True)
class Loop:
    products: int
    other_arithmetic: int  # Vector stores too, which are spilled sums.
    length: int


def loops_with(product, library, objdump="objdump"):
    """Each run of instructions that branches back to its own start and holds this `product`."""
    listing = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", library], text=True)
    run = {}
    for address, name, operands in INSTRUCTION.findall(listing):
        run[address] = f"{name} {operands}"
        if not BRANCH.fullmatch(name):
            continue
        target = re.search(r"([0-9a-f]+) <", operands)
        if target and target[1] in run:
            body = list(run.values())[list(run).index(target[1]) :]
            rest = [line for line in body if not re.match(product, line)]
            arithmetic = [line for line in rest if VECTOR.search(line) and not FREE.match(line)]
            if len(rest) < len(body):
                yield Loop(len(body) - len(rest), len(arithmetic), len(body))
        run = {}


def assert_tight(loops, products):
    """The whole tile's loop must leave the vector units to its products, and fit the decoders."""
    loops = list(loops)
    assert max(loop.products for loop in loops) == products
    # A tile is compiled once for each way to finish it.
    for loop in (loop for loop in loops if loop.products == products):
        assert loop.other_arithmetic <= products / 6, loop
        assert loop.length <= 2.5 * products, loop
