"""How a file writes numbers and dates: what settles 1,234 and 01/02/2024.

A cell that can be read in two ways is read as the rest of its column shows, or else as the rest
of its file does. The reader passes that on in `DataFrame.attrs`, and leaves the cells as written.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.table.numerals import AMBIGUOUS

_ATTRIBUTE = "autostack"


def _number(digits: str) -> str:
    before = r"^ *[(+\-\x{2212}]?(?:[A-Z]{0,2}\p{Sc}\pZ?|[A-Z]{3} )?-?"
    return rf"{before}(?:{digits})(?:[eE][+-]?\d+)?[^\d.,]{{0,12}}$"


def _decimal(mark: str, group: str) -> str:
    """Numbers that make sense only if `mark` is the decimal mark."""
    return _number(
        rf"\d*[{mark}](?:\d\d?|\d{{4,}})|(?:0?|\d{{4,}})[{mark}]\d{{3}}"
        rf"|\d+(?:[{group}'\pZ]\d{{3}})+[{mark}]\d+|\d{{1,3}}(?:[{group}]\d{{3}}){{2,}}"
    )


_OVER_12 = r"(?:1[3-9]|2\d|3[01])"
_UP_TO_12 = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"\d\d(?:\d\d)?(?:$|[ T,])"
_CLUES = {
    ".": _decimal(".", ","),
    ",": _decimal(",", "."),
    "either": _number(AMBIGUOUS),
    "day": rf"^{_OVER_12}[-/.]{_UP_TO_12}[-/.]{_YEAR}",
    "month": rf"^{_UP_TO_12}[-/.]{_OVER_12}[-/.]{_YEAR}",
}


@dataclass(frozen=True)
class Spelling:
    """What is known of a table's text. A column of which nothing is known has no entry."""

    decimal: dict[str, str] = field(default_factory=dict)  # ".", "," or "?" if in doubt
    date_order: dict[str, str] = field(default_factory=dict)  # "day", "month" or "?" if mixed
    untyped: bool = False  # the cells come from a file in which everything is text

    def attach(self, frame: Any) -> None:
        # As one string, because pandas copies attributes with every column that is taken.
        frame.attrs[_ATTRIBUTE] = json.dumps(asdict(self))

    @classmethod
    def of(cls, table: Any) -> "Spelling":
        stored = getattr(table, "attrs", {}).get(_ATTRIBUTE)
        return cls(**json.loads(stored)) if stored else cls()


class Survey:
    """Gathers a table's `Spelling` from its text columns, a chunk at a time."""

    def __init__(self) -> None:
        self._clues: dict[str, set[str]] = defaultdict(set)

    def add(self, name: str, cells: pa.Array) -> None:
        clues = self._clues[name]
        marked = cells.filter(pc.match_substring_regex(cells, r"[-/.,]\d"))
        if len(marked):
            clues.update(
                clue
                for clue, pattern in _CLUES.items()
                if clue not in clues and pc.any(pc.match_substring_regex(marked, pattern)).as_py()
            )

    def add_table(self, table: pa.Table) -> None:
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if is_text(cells):
                self.add(name, cells)

    def spelling(self, *, separator: str | None = None, untyped: bool = False) -> Spelling:
        usual_mark = {",": ".", ";": "?"}.get(separator or "")
        marks, orders = self._settle({".", ","}, usual_mark), self._settle({"day", "month"}, None)
        decimal = {name: mark for name, mark in marks.items() if "either" in self._clues[name]}
        # Without a cell in doubt, only a decimal comma is worth remembering.
        decimal |= {name: mark for name, mark in marks.items() if mark == ","}
        return Spelling(decimal, orders, untyped)

    def _settle(self, options: set[str], default: str | None) -> dict[str, str]:
        own = {name: clues & options for name, clues in self._clues.items() if clues & options}
        settled = {name: min(found) if len(found) == 1 else "?" for name, found in own.items()}
        votes = Counter(choice for choice in settled.values() if choice != "?").most_common()
        if votes:
            default = votes[0][0] if len(votes) == 1 or votes[0][1] > votes[1][1] else default
        return (dict.fromkeys(self._clues, default) if default else {}) | settled


def is_text(array: pa.Array) -> bool:
    return bool(pa.types.is_large_string(array.type) or pa.types.is_string(array.type))


def as_text(value: Any, *, unambiguous: bool = False) -> str:
    """A value as a cell of text. With `unambiguous`, 1.234 is 1.2340, which no one misreads."""
    if not isinstance(value, float | np.floating):
        return str(value)
    text = "" if np.isnan(value) else str(value).removesuffix(".0")
    return text + "0" if unambiguous and re.fullmatch(f"-?{AMBIGUOUS}", text) else text
