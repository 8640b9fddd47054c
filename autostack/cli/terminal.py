"""Writing to the terminal, where a user's text is never markup or an escape sequence."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from autostack.errors import Notice


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has left, as `head` does, is no reason to lose a search."""
        self.quiet = True


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def text(value: object, style: str = "") -> Text:
    """Any value on one line, with its control characters spelled out."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)), style)


def say(console: Console, *parts: str | Text) -> None:
    """Print one line, and leave its wrapping to the terminal so that it can be copied."""
    pieces = (part if isinstance(part, Text) else text(part) for part in parts)
    console.print(Text.assemble(*pieces), soft_wrap=True)


def complain(message: str) -> None:
    say(err, text("Error: ", "bold red"), " ".join(message.splitlines()))


def complain_of(error: BaseException, cause: str) -> None:
    """With the error's notes, which say how to carry on."""
    complain(" ".join([cause, *getattr(error, "__notes__", ())]))


def warn(notices: Iterable[Notice], console: Console = err) -> None:
    for notice in notices:
        if notice.severity == "alarm":
            say(console, text("Warning: ", "bold red"), notice.message)
        else:
            say(console, text("Note: ", "yellow"), notice.message)


def say_used(name: str | None, version: int | None, target: str | None, run_id: str) -> None:
    """Say which model or search a command works with."""
    which = f"{name} version {version}" if version else name or "an unnamed search"
    say(err, f"Using {which} (run {run_id[:8]}), which predicts {target!r}.")


def show_table(console: Console, headings: Sequence[str], rows: Iterable[Sequence[Text]]) -> None:
    """Plain columns. On a terminal the last one wraps; elsewhere every row is one line."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(text(heading), overflow="fold")
    for row in rows:
        table.add_row(*row)
    options = console.options if console.is_terminal else console.options.update_width(100_000)
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        say(console, line)


@contextmanager
def working(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """A passing bar on a terminal. Yields a function to call with the work done and its total."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, disable=not err.is_interactive) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def command(*words: object) -> str:
    """An autostack command that can be pasted into a shell."""
    return shlex.join(["autostack", *map(str, words)])


def show_json(value: Any) -> None:
    sys.stdout.write(json.dumps(_as_json(value), indent=2, allow_nan=False) + "\n")
    sys.stdout.flush()  # so that a full disk is an error of the command


def _as_json(value: Any) -> Any:
    """JSON has no NaN and knows nothing of NumPy."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return _as_json(value.item()) if hasattr(value, "item") else str(value)
