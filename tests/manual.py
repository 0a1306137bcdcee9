"""The manual's pages and examples, and which test takes each example."""

import enum
import os
import re
import subprocess
from dataclasses import dataclass

from harness.locations import CHECKOUT

PAGES = [CHECKOUT / name for name in ("README.md", "CHANGELOG.md", "examples/README.md")]
PAGES += sorted(CHECKOUT.glob("docs/**/*.md"))
FENCED = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Use(enum.Enum):
    """What is done with a block, and where."""

    COMMANDS = "run by cli/test_manual_commands.py"
    TRANSCRIPT = "run by cli/test_manual_commands.py, which also looks for the output's labels"
    LINKING = "run by cli/test_manual_commands.py, on a C program"
    RANGES = "given to the program by cli/test_manual_commands.py"
    STAMP = "compared with a real one by cli/test_manual_commands.py"
    PYTHON = "run by python/test_manual_in_python.py"
    MXNET = "run by mxnet_oracle/test_manual_in_mxnet.py"
    PORTING = "run by mxnet_oracle/test_ported_operator.py"
    ENCODER = "run by pytorch_oracle/test_text_encoder_guide.py"
    RAY = "run by ray/test_ray.py"
    INSTALLING = "run by install/test_manual_installed.py"
    PROGRAM = "built and run by install/test_manual_installed.py"
    EXCERPT = "found in the example plugins, which are built, by cli/test_manual_pages.py"
    DEV = "not run, since ./dev runs the tests. cli/test_manual_pages.py finds its commands"
    EXPORT = "not run, since it needs a model from optimum-onnx. ./dev bench decoders does the same"
    ONNX_NAMES = "compared with the reader's by onnx_oracle/test_node_cases.py"
    DRAWING = "not run, since it is no code"


# The first that fits counts: patterns for the page's name, the block's language, and its text.
RULES = [
    ("decoders.md", ".*", r"(?s).*\b(smollm|whisper)\b", Use.EXPORT),
    (".*", "sh", r"(\./dev .*\n)+\Z", Use.DEV),
    ("cpp.md", "sh", "", Use.INSTALLING),
    ("mxnet.md", "sh", "cc ", Use.LINKING),
    (".*", "sh", r"(requant (.*\\\n)*.*\n)+\Z", Use.COMMANDS),
    (".*", "console", r"\$ requant ", Use.TRANSCRIPT),
    ("text-encoder.md", "python", "", Use.ENCODER),
    ("python.md", "python", "import ray\n", Use.RAY),
    ("python.md|passes.md", "python", "", Use.PYTHON),
    ("porting.md", "python", "", Use.PORTING),
    ("porting.md|README.md", "cpp", "", Use.EXCERPT),
    ("README.md|mxnet.*", "python|diff", "", Use.MXNET),
    ("cpp.md", "cpp", r"(?s).*REQUANT_REGISTER_", Use.EXCERPT),
    ("cpp.md|eager.md", "cpp|cmake", "", Use.PROGRAM),
    ("files.md", "json", '{"requant_ranges"', Use.RANGES),
    ("files.md", "json", '"requant": ', Use.STAMP),
    ("onnx.md", "", r"[\w\s]+\Z", Use.ONNX_NAMES),
    ("architecture.md", "", "file -> Model", Use.DRAWING),
]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def use(self):
        for page, language, start, use in RULES:
            is_there = re.fullmatch(page, self.page) and re.fullmatch(language, self.language)
            if is_there and re.match(start, self.text):
                return use
        return None


def blocks_of(page):
    text = page.read_text()
    return [
        Block(page.name, text.count("\n", 0, found.start()) + 1, *found.groups())
        for found in FENCED.finditer(text)
    ]


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def blocks(use):
    found = [block for block in BLOCKS if block.use is use]
    assert found, f"the manual has no block that is {use.value}"
    return found


def run_in_shell(block, folder, programs):
    """With `folder` as the working and the home folder, and `programs` first on the PATH."""
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    # bash -e would let a failure on the left of && pass.
    script = "".join(
        f"{{ {command}\n}} || exit\n" for command in block.text.replace("\\\n", "").splitlines()
    )
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "HOME": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, f"{block}\n{done.stdout}{done.stderr}"
    return done.stdout
