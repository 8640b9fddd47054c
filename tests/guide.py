"""Run the guide's examples as a reader does: page after page, in one folder.

Every `sh` and `python` block runs, and a `text` block right after it holds its output. A comment
before a block changes that:

- `<!-- not run -->` skips the block.
- `<!-- file: NAME -->` saves the block under that name.
- `<!-- lines: PATTERN -->` keeps only the lines of output that match.

`python tests/guide.py` writes the present output into the pages.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pytest
from inline import InlineExecutor

from autostack.cli.app import run

ROOT = Path(__file__).parents[1]
NAMES = [
    "first-search",
    "which-score",
    "in-service",
    "shops-and-dates",
    "your-own",
    "team-rules",
    "pretrained",
    "stacking",
]
PAGES = [ROOT / "docs" / "guide" / f"{name}.md" for name in NAMES]

BLOCK = re.compile(
    r"(?:<!-- (?P<comment>[^\n]*) -->\n)?```(?P<language>\w+)\n(?P<body>.*?)```", re.DOTALL
)
PROGRESS = re.compile(r"\d+s, \d+ trial")


def run_command(line):
    """Run one line of a shell, and print its output. autostack itself runs in this process."""
    program, *words = shlex.split(line.replace("CLONE", shlex.quote(str(ROOT))), comments=True)
    if program == "autostack":
        assert run(words, time.monotonic()) == 0, f"{line}\n{sys.stdout.getvalue()}"
        return
    if program == "python":
        program = sys.executable
    print(subprocess.check_output([program, *words], text=True), end="")


def run_block(language, code, namespace):
    """Run a block of code, and return what it printed."""
    printed = io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        warnings.catch_warnings(action="ignore"),
    ):
        patch.setattr("autostack.workers.local.LocalExecutor", lambda *_: InlineExecutor())
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.syspath_prepend(Path.cwd())  # as for a reader's script or notebook
        if language == "python":
            exec(code, namespace)
        else:
            for line in code.splitlines():
                run_command(line)
    return printed.getvalue()


def follow(page):
    """Run a page in the working directory, and return its text with the output that it gave."""
    namespace = {"__name__": "__main__"}
    printed = ""

    def visit(block):
        nonlocal printed
        directive, _, argument = (block["comment"] or "").partition(": ")
        if directive == "file":
            Path(argument).write_text(block["body"])
        elif block["language"] == "text":
            lines = [line for line in printed.splitlines() if not PROGRESS.match(line)]
            shown = "".join(f"{line.rstrip()}\n" for line in lines if re.search(argument, line))
            assert shown, f"{page.name} shows output that was not printed: {block[0]}"
            return block.string[block.start() : block.start("body")] + shown + "```"
        elif directive != "not run":
            printed = run_block(block["language"], block["body"], namespace)
        return block[0]

    return BLOCK.sub(visit, page.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in PAGES:
            page.write_text(follow(page))
