"""How a table writes missing values, numbers and dates.

The cells 1,234 and 01/02/2024 can each be read in two ways. Such a cell is read as the rest of
its column shows, or else as the table's other columns of its kind do. A `Survey` counts that
evidence in cells, so that one typo decides nothing, and a `Spelling` holds its conclusions.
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

# What programs and spreadsheets write for "no value", in lower case. These are missing values
# among numbers, dates and booleans. In a category they are levels: NA may be North America.
NOT_AVAILABLE = frozenset(
    {"na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "?", "\\n", "#n/a", "#na", "#nv"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
MISSING = NOT_AVAILABLE | {"", "none", "missing", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}

# The only digits that the decimal mark has to settle: 1,234 or 1.234.
AMBIGUOUS = r"[1-9]\d{0,2}[.,]\d{3}"
# A network address, such as 192.168.100.200, which is not a number with thousands.
ADDRESS = r"^{0}(?:\.{0}){{3}}$".format(r"(?:1?[1-9]?\d|10\d|2[0-4]\d|25[0-5])")

_ATTRIBUTE = "autostack"  # stored models read it with their own code, so its keys never change
_OUTVOTES = 4  # a reading wins with this many times the cells of the other, which are then typos
_MAX_DISTINCT = 20_000  # cells surveyed per column and chunk, which bounds the time taken


def _number(digits: str) -> str:
    """Return a pattern for these digits with any sign, currency, exponent and unit."""
    before = r"^[ <>=~(+\-\x{2212}]*(?:[A-Z]{0,2}\p{Sc}\pZ*|[A-Z]{3} )?[(-]?"
    return rf"{before}(?:{digits})(?:[eE][+-]?\d+)?[^\d.,]{{0,12}}$"


def _decimal(mark: str, group: str) -> str:
    """Return a pattern for numbers that make sense only if `mark` is the decimal mark."""
    return _number(
        rf"\d*[{mark}](?:\d\d?|\d{{4,}})|(?:0?|\d{{4,}})[{mark}]\d{{3}}"
        rf"|\d+(?:[{group}'\pZ]\d{{3}})+[{mark}]\d+|\d{{1,3}}(?:[{group}]\d{{3}}){{2,}}"
    )


_PLAIN_DECIMAL = re.compile(r"-?(?:\d+\.(?:\d\d?|\d{4,})|0\.\d{3})")
_OVER_12 = r"(?:1[3-9]|2\d|3[01])"
_UP_TO_12 = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"\d\d(?:\d\d)?(?:$|[ T,])"
# The patterns, in Arrow's syntax, whose matches a survey counts in each column.
_CLUES = {
    "number": _number(r"[.,]?\d[\d.,'\pZ]*"),
    ".": _decimal(".", ","),
    ",": _decimal(",", "."),
    "zero first": _number(r"0[.,]\d{3}"),  # the shape of 1,234, but surely with decimals
    "zero last": _number(r"[1-9]\d{0,2}[.,]\d\d0"),  # which decimals of uneven length lack
    "hundreds": _number(r"[1-9]\d{0,2},\d00"),
    "address": ADDRESS,
    "date": r"^\d\d?[-/.]\d\d?[-/.]\d{2,4}(?:[ T,]+\d.{0,24})?$",
    "day": rf"^{_OVER_12}[-/.]{_UP_TO_12}[-/.]{_YEAR}",
    "month": rf"^{_UP_TO_12}[-/.]{_OVER_12}[-/.]{_YEAR}",
}


class AmbiguousCell(Exception):
    """A cell, the only argument, can be read in two ways, and nothing says which."""


@dataclass(frozen=True)
class Spelling:
    """What a table's own cells show of how it writes numbers and dates.

    Attributes
    ----------
    decimal : dict
        The decimal mark of each column that shows one: "." or ",", or "?" if it shows both.
    date_order : dict
        What comes first in each column that shows it: "day" or "month", or "?" if it shows both.
    usual_decimal, usual_date_order : str or None
        The choice of most columns, which those that show none may borrow.
    separator : str or None
        The separator of a text file.
    untyped : bool
        Whether the table is from a text file or a sheet, in which every cell is text.
    """

    decimal: dict[str, str] = field(default_factory=dict)
    date_order: dict[str, str] = field(default_factory=dict)
    usual_decimal: str | None = None
    usual_date_order: str | None = None
    separator: str | None = None
    untyped: bool = False

    def attach(self, frame: Any) -> None:
        """Store this spelling in a frame's `attrs`, where a model of any release looks for it.

        It is stored as one string, because pandas copies `attrs` with every column that is taken.
        """
        frame.attrs[_ATTRIBUTE] = json.dumps(vars(self))

    @classmethod
    def of(cls, table: Any) -> "Spelling":
        """Return the spelling that is attached to a frame or series, or an empty one."""
        return cls(**json.loads(getattr(table, "attrs", {}).get(_ATTRIBUTE, "{}")))


class Survey:
    """The evidence for a table's `Spelling`, gathered from its text columns a chunk at a time."""

    def __init__(self) -> None:
        self._clues: dict[str, Counter[str]] = defaultdict(Counter)  # cells, by column and clue

    def add_table(self, table: pa.Table) -> None:
        """Count the clues in some more rows of an Arrow table."""
        self.add(dict(zip(table.column_names, table.columns, strict=True)))

    def add(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        """Count the clues in some more rows. Columns that are not text are passed over."""
        names = [name for name, cells in columns.items() if is_text(cells)]
        if not names:
            return
        parts, repeats = zip(*(_representatives(columns[name]) for name in names), strict=True)
        # All columns at once: to compile a pattern takes longer than to match a short column.
        cells, counts = pa.concat_arrays(parts), np.concatenate(repeats)
        owners = np.repeat(np.arange(len(names)), [len(part) for part in parts])

        def tally(clue: str, chosen: np.ndarray) -> None:
            sums = np.bincount(owners[chosen], counts[chosen])
            for position in np.flatnonzero(sums):
                self._clues[names[position]][clue] += int(sums[position])

        tally("filled", np.arange(len(cells)))
        with_digits = np.flatnonzero(matching(cells, r"^\D{0,8}\d"))
        if len(with_digits):
            cells = cells.take(with_digits)
            for clue, pattern in _CLUES.items():
                tally(clue, with_digits[matching(cells, pattern)])

    def spelling(self, *, separator: str | None = None, untyped: bool = False) -> Spelling:
        """Return what the rows so far show, with what the reader knows of their file."""
        marks, orders = {}, {}
        for name, clues in self._clues.items():
            if mark := _decimal_mark(clues):
                marks[name] = mark
            if order := _winner(clues, "day", "month"):
                orders[name] = order
        usual_order = _commonest(orders.get(name) for name in self._mostly("date"))
        usual_mark = self._usual_mark(marks, separator)
        return Spelling(marks, orders, usual_mark, usual_order, separator, untyped)

    def _mostly(self, clue: str) -> set[str]:
        """Return the names of the columns in which most cells match a clue."""
        return {name for name, clues in self._clues.items() if 2 * clues[clue] > clues["filled"]}

    def _usual_mark(self, marks: dict[str, str], separator: str | None) -> str | None:
        """Return the decimal mark of most numeric columns, unless one that lacks a mark objects.

        A column objects if the evidence is too slight for its round thousands, or if it holds
        prices such as 12,500 and a decimal comma would not be usual in its file.
        """
        numeric = self._mostly("number") - self._mostly("address")
        usual = _commonest(marks.get(name) for name in numeric)
        if usual is None:
            return None
        votes = sum(self._clues[name][usual] for name in numeric)
        for name in numeric - marks.keys():
            clues = self._clues[name]
            are_prices = separator in (",", None) and 2 * clues["hundreds"] > clues["number"]
            if _may_be_typos(votes, clues) or (are_prices and usual == ","):
                return None
        return usual


def _decimal_mark(clues: Counter[str]) -> str | None:
    """Return the decimal mark that one column shows, "?" if it shows both, or None."""
    if _may_be_typos(max(clues["."], clues[","]), clues) and not clues["zero first"]:
        return None
    return _winner(clues, ".", ",")


def _may_be_typos(votes: int, clues: Counter[str]) -> bool:
    """Tell whether `votes` cells (one, or 2%) are too few to turn the likes of 770,000 into 770."""
    return votes <= min(clues["zero last"], 1 + clues["number"] // 50)


def _winner(clues: Counter[str], *options: str) -> str | None:
    """Return the one of two options that the cells show, "?" if they show both, or None."""
    loser, winner = sorted(options, key=clues.__getitem__)
    if not clues[winner]:
        return None
    return winner if clues[winner] >= _OUTVOTES * clues[loser] else "?"


def _commonest(choices: Iterable[str | None]) -> str | None:
    """Return the choice of most columns that made one, or None in a tie."""
    votes = Counter(choice for choice in choices if choice not in (None, "?")).most_common()
    if not votes or (len(votes) > 1 and votes[0][1] == votes[1][1]):
        return None
    return votes[0][0]


def _representatives(cells: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return fewer cells that show as much as a column, and how many rows each stands for.

    One cell stands for a column of plain decimals, which is the usual case and the slowest to
    count. Any other column is represented by its distinct cells.
    """
    decimals = [text for text in cells[:20].to_pylist() if text and _PLAIN_DECIMAL.fullmatch(text)]
    if len(decimals) > 5:
        with suppress(pa.ArrowInvalid):
            cells.cast(pa.float64())
            return pa.array(decimals[:1], pa.large_string()), np.array([len(cells)])
    counted = cells.drop_null().value_counts()
    counted = counted[:: 1 + len(counted) // _MAX_DISTINCT]
    return counted.field("values").cast(pa.large_string()), counted.field("counts").to_numpy()


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the text cells that contain a pattern, in Arrow's syntax (RE2)."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def is_text(array: pa.Array) -> bool:
    """Tell whether an Arrow array holds strings."""
    return bool(pa.types.is_large_string(array.type) or pa.types.is_string(array.type))


def as_text(value: Any, *, unambiguous: bool = False) -> str:
    """Write a value as a cell of text: NaN is empty, and 7.0 is 7.

    With `unambiguous`, 1.234 is written 1.2340, which no decimal mark turns into thousands.
    """
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    text = str(value).removesuffix(".0")
    if unambiguous and re.fullmatch(f"-?{AMBIGUOUS}", text):
        return text + "0"
    return text
