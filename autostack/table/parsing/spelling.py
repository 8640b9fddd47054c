"""How a file writes numbers and dates: what settles 1,234 and 01/02/2024.

A cell that can be read in two ways is read as the rest of its column shows, or else as the
file's other columns of its kind do. Evidence is counted in cells, so that a typo decides nothing.
The reader passes that on in `DataFrame.attrs`, and leaves the cells as written.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.table.parsing.numerals import ADDRESS, AMBIGUOUS

_ATTRIBUTE = "autostack"  # stored models read it too, so its keys never change
_OUTVOTES = 4  # times as many cells
_MAX_DISTINCT = 20_000  # cells of a column that are looked at in one chunk


def _number(digits: str) -> str:
    before = r"^[ <>=~(+\-\x{2212}]*(?:[A-Z]{0,2}\p{Sc}\pZ*|[A-Z]{3} )?[(-]?"
    return rf"{before}(?:{digits})(?:[eE][+-]?\d+)?[^\d.,]{{0,12}}$"


def _decimal(mark: str, group: str) -> str:
    """Numbers that make sense only if `mark` is the decimal mark."""
    return _number(
        rf"\d*[{mark}](?:\d\d?|\d{{4,}})|(?:0?|\d{{4,}})[{mark}]\d{{3}}"
        rf"|\d+(?:[{group}'\pZ]\d{{3}})+[{mark}]\d+|\d{{1,3}}(?:[{group}]\d{{3}}){{2,}}"
    )


_PLAIN_DECIMAL = re.compile(r"-?(?:\d+\.(?:\d\d?|\d{4,})|0\.\d{3})")
_OVER_12 = r"(?:1[3-9]|2\d|3[01])"
_UP_TO_12 = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"\d\d(?:\d\d)?(?:$|[ T,])"
_CLUES = {
    "number": _number(r"[.,]?\d[\d.,'\pZ]*"),
    ".": _decimal(".", ","),
    ",": _decimal(",", "."),
    "zero first": _number(r"0[.,]\d{3}"),  # the shape of 1,234, but surely with decimals
    "zero last": _number(r"[1-9]\d{0,2}[.,]\d\d0"),  # which decimals of uneven length lack
    "hundreds": _number(r"[1-9]\d{0,2},\d00"),
    "address": f"^{ADDRESS}$",
    "date": r"^\d\d?[-/.]\d\d?[-/.]\d{2,4}(?:[ T,]+\d.{0,24})?$",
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
        self._clues: dict[str, Counter[str]] = defaultdict(Counter)  # cells, by column and clue

    def add_table(self, table: pa.Table) -> None:
        self.add(dict(zip(table.column_names, table.columns, strict=True)))

    def add(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        """Look at some more rows. Columns that are not text are passed over."""
        names = [name for name, cells in columns.items() if is_text(cells)]
        if not names:
            return
        parts, repeats = zip(*(_telling(columns[name]) for name in names), strict=True)
        # All columns at once: to compile a pattern takes longer than to match a short column.
        cells, counts = pa.concat_arrays(parts), np.concatenate(repeats)
        owners = np.repeat(np.arange(len(names)), [len(part) for part in parts])

        def tally(clue: str, chosen: np.ndarray) -> None:
            sums = np.bincount(owners[chosen], counts[chosen])
            for position in np.flatnonzero(sums):
                self._clues[names[position]][clue] += int(sums[position])

        tally("filled", np.arange(len(cells)))
        with_digits = _matching(cells, r"^\D{0,8}\d")
        cells = cells.take(with_digits)
        for clue, pattern in _CLUES.items() if len(cells) else ():
            tally(clue, with_digits[_matching(cells, pattern)])

    def spelling(self, *, separator: str | None = None, untyped: bool = False) -> Spelling:
        marks = {name: mark for name, clues in self._clues.items() if (mark := _mark(clues))}
        orders = {
            name: order
            for name, clues in self._clues.items()
            if (order := _winner(clues, "day", "month"))
        }
        usual_order = _commonest(orders.get(name) for name in self._mostly("date"))
        usual_mark = self._usual_mark(marks, separator)
        return Spelling(marks, orders, usual_mark, usual_order, separator, untyped)

    def _mostly(self, kind: str) -> dict[str, Counter[str]]:
        return {name: c for name, c in self._clues.items() if 2 * c[kind] > c["filled"]}

    def _usual_mark(self, marks: dict[str, str], separator: str | None) -> str | None:
        """That of most columns of numbers, unless a column that would borrow it speaks against."""
        addresses = self._mostly("address")
        numbers = {name: c for name, c in self._mostly("number").items() if name not in addresses}
        if (usual := _commonest(marks.get(name) for name in numbers)) is None:
            return None
        votes = sum(clues[usual] for clues in numbers.values())
        for name, clues in numbers.items():
            prices = separator in (",", None) and 2 * clues["hundreds"] > clues["number"]
            if name not in marks and (_are_typos(votes, clues) or (prices and usual == ",")):
                return None
        return usual


def _mark(clues: Counter[str]) -> str | None:
    if _are_typos(max(clues["."], clues[","]), clues) and not clues["zero first"]:
        return None
    return _winner(clues, ".", ",")


def _are_typos(votes: int, clues: Counter[str]) -> bool:
    """Whether so few cells cannot speak for a column of the likes of 770,000."""
    return votes <= min(clues["zero last"], 1 + clues["number"] // 50)


def _winner(clues: Counter[str], *options: str) -> str | None:
    """The option that the cells show; "?" if they show both."""
    loser, winner = sorted(options, key=clues.__getitem__)
    if not clues[winner]:
        return None
    return winner if clues[winner] >= _OUTVOTES * clues[loser] else "?"


def _commonest(choices: Iterable[str | None]) -> str | None:
    votes = Counter(choice for choice in choices if choice not in (None, "?")).most_common()
    return votes[0][0] if len(votes) == 1 or (votes and votes[0][1] > votes[1][1]) else None


def _telling(cells: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Fewer cells that show as much, and how many rows each stands for."""
    decimals = [text for text in cells[:20].to_pylist() if text and _PLAIN_DECIMAL.fullmatch(text)]
    if len(decimals) > 5:
        with suppress(pa.ArrowInvalid):
            cells.cast(pa.float64())
            return pa.array(decimals[:1], pa.large_string()), np.array([len(cells)])
    counted = cells.drop_null().value_counts()
    counted = counted[:: 1 + len(counted) // _MAX_DISTINCT]
    return counted.field("values").cast(pa.large_string()), counted.field("counts").to_numpy()


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    matches = pc.match_substring_regex(cells, pattern).fill_null(False)
    return np.flatnonzero(matches.to_numpy(zero_copy_only=False))


def is_text(array: pa.Array) -> bool:
    return bool(pa.types.is_large_string(array.type) or pa.types.is_string(array.type))


def as_text(value: Any, *, unambiguous: bool = False) -> str:
    """A value as a cell of text. With `unambiguous`, 1.234 is 1.2340, which no one misreads."""
    if not isinstance(value, float | np.floating):
        return str(value)
    text = "" if np.isnan(value) else str(value).removesuffix(".0")
    return text + "0" if unambiguous and re.fullmatch(f"-?{AMBIGUOUS}", text) else text
