"""Writes to the terminal, where a user's text never acts as markup or as an escape sequence.

Results go to `out`. Progress, warnings and errors go to `err`.
"""

import json
import math
import shlex
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from autostack import tracking
from autostack.errors import Notice
from autostack.formatting import listed


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Fall silent when the reader has left, as `head` does, so that the search goes on."""
        self.quiet = True


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def text(value: object, style: str = "") -> Text:
    """Put any value on one line, with its control characters spelled out."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)), style)


def say(console: Console, *parts: str | Text) -> None:
    """Print one line, and leave its wrapping to the terminal so that it can be copied."""
    pieces = (part if isinstance(part, Text) else text(part) for part in parts)
    console.print(Text.assemble(*pieces), soft_wrap=True)


def complain(message: str, error: BaseException | None = None) -> None:
    """Print an error on one line, followed by the exception's notes, which say how to carry on."""
    lines = [*message.splitlines(), *getattr(error, "__notes__", ())]
    say(err, text("Error: ", "bold red"), " ".join(lines))


def warn(notices: Iterable[Notice], console: Console = err) -> None:
    """Print each alarm as a warning, and every other notice as a note."""
    for notice in notices:
        if notice.severity == "alarm":
            say(console, text("Warning: ", "bold red"), notice.message)
        else:
            say(console, text("Note: ", "yellow"), notice.message)


def find_search(
    name: str | None, version: int | None, run: str | None, tracking_uri: str | None
) -> "tracking.StoredSearch":
    """Find the search that a command's options name, and say which it is."""
    stored = tracking.load_search(name, run, tracking_uri, version)
    _say_used(stored)
    return stored


def find_model(
    name: str | None, version: int | None, run: str | None, tracking_uri: str | None
) -> "tracking.StoredModel":
    """Find the model that a command's options name, and say which it is."""
    stored = tracking.find_model(name, run, tracking_uri, version)
    _say_used(stored)
    return stored


def _say_used(stored: "tracking.StoredModel | tracking.StoredSearch") -> None:
    which = stored.name or "an unnamed search"
    if stored.version:
        which += f" version {stored.version}"
    targets = listed(map(repr, stored.targets), 8)
    say(err, f"Using {which} (run {stored.run_id[:8]}), which predicts {targets}.")


def show_table(
    console: Console,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    marked: Container[int] = (),
) -> None:
    """Print plain columns, and highlight the rows at the `marked` positions.

    Cells wrap on a terminal. Elsewhere every row is one line, for tools such as `grep`.
    """
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(text(heading), overflow="fold")
    for position, row in enumerate(rows):
        table.add_row(*map(text, row), style="bold green" if position in marked else None)
    options = console.options if console.is_terminal else console.options.update_width(100_000)
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        say(console, line)


@contextmanager
def working(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a passing bar on a terminal. Yield a function to call with the work done, and in all."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_interactive) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def command(*words: str, **options: object) -> str:
    """Write an autostack command that can be pasted into a shell."""
    line = ["autostack", *words]
    for name, value in options.items():
        line += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(line)


def show_json(value: Any) -> None:
    """Print a value as JSON on stdout."""
    sys.stdout.write(json.dumps(_as_json(value), indent=2, allow_nan=False) + "\n")
    sys.stdout.flush()  # so that a full disk is an error of the command


def _as_json(value: Any) -> Any:
    """Convert a value to JSON's types. NaN and infinity become null."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return _as_json(value.item()) if hasattr(value, "item") else str(value)
