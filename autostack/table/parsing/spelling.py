"""How a file writes numbers and dates: what settles 1,234 and 01/02/2024.

A cell that can be read in two ways is read as the rest of its column shows, or else as the rest
of its file does. The reader passes that on in `DataFrame.attrs`, and leaves the cells as written.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.table.parsing.numerals import AMBIGUOUS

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
    "day": rf"^{_OVER_12}[-/.]{_UP_TO_12}[-/.]{_YEAR}",
    "month": rf"^{_UP_TO_12}[-/.]{_OVER_12}[-/.]{_YEAR}",
}


@dataclass(frozen=True)
class Spelling:
    """What a table's own cells show of how it is written."""

    decimal: dict[str, str] = field(default_factory=dict)  # by column: "." or ","; "?" if both
    date_order: dict[str, str] = field(default_factory=dict)  # "day" or "month"; "?" if both
    usual_decimal: str | None = None  # of most columns
    usual_date_order: str | None = None
    separator: str | None = None
    untyped: bool = False  # the cells come from a file in which everything is text

    def attach(self, frame: Any) -> None:
        # As one string, because pandas copies attributes with every column that is taken.
        frame.attrs[_ATTRIBUTE] = json.dumps(vars(self))

    @classmethod
    def of(cls, table: Any) -> "Spelling":
        stored = getattr(table, "attrs", {}).get(_ATTRIBUTE)
        return cls(**json.loads(stored)) if stored else cls()


class Survey:
    """Gathers a table's `Spelling` from its text columns, a chunk at a time."""

    def __init__(self) -> None:
        self._clues: dict[str, set[str]] = defaultdict(set)

    def add_table(self, table: pa.Table) -> None:
        self.add(dict(zip(table.column_names, table.columns, strict=True)))

    def add(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        """Look at some more rows. Columns that are not text are passed over."""
        names = [name for name, cells in columns.items() if is_text(cells)]
        parts = [_telling(columns[name]) for name in names]
        # All columns at once: to compile a pattern takes longer than to match a short column.
        cells = pa.chunked_array(parts, pa.large_string()).combine_chunks()
        marked = _matching(cells, r"[-/.,]\d")
        owners = np.searchsorted(np.cumsum([len(part) for part in parts]), marked, side="right")
        cells = cells.take(marked)
        for clue, pattern in _CLUES.items() if len(cells) else ():
            for position in np.unique(owners[_matching(cells, pattern)]):
                self._clues[names[position]].add(clue)

    def spelling(self, *, separator: str | None = None, untyped: bool = False) -> Spelling:
        marks, orders = self._shown({".", ","}), self._shown({"day", "month"})
        return Spelling(marks, orders, _usual(marks), _usual(orders), separator, untyped)

    def _shown(self, options: set[str]) -> dict[str, str]:
        found = {name: clues & options for name, clues in self._clues.items()}
        return {name: min(c) if len(c) == 1 else "?" for name, c in found.items() if c}


def _telling(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Fewer cells that show as much: the distinct ones, or one for a column of plain decimals."""
    for text in cells[:20].to_pylist():
        if text and re.fullmatch(r"-?\d+\.(\d\d?|\d{4,})", text):
            with suppress(pa.ArrowInvalid):
                cells.cast(pa.float64())
                return pa.array([text], pa.large_string())
            break
    return cells.unique().cast(pa.large_string())


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    matches = pc.match_substring_regex(cells, pattern).fill_null(False)
    return np.flatnonzero(matches.to_numpy(zero_copy_only=False))


def _usual(choices: dict[str, str]) -> str | None:
    votes = Counter(choice for choice in choices.values() if choice != "?").most_common()
    return votes[0][0] if len(votes) == 1 or (votes and votes[0][1] > votes[1][1]) else None


def is_text(array: pa.Array) -> bool:
    return bool(pa.types.is_large_string(array.type) or pa.types.is_string(array.type))


def as_text(value: Any, *, unambiguous: bool = False) -> str:
    """A value as a cell of text. With `unambiguous`, 1.234 is 1.2340, which no one misreads."""
    if not isinstance(value, float | np.floating):
        return str(value)
    text = "" if np.isnan(value) else str(value).removesuffix(".0")
    return text + "0" if unambiguous and re.fullmatch(f"-?{AMBIGUOUS}", text) else text
