"""What columns of numbers, dates and times share: values in most cells, and remarks in the rest.

A cell is *irregular* if it holds no value ("unknown", "V57") or more than a value ("<0.35"). What
it says apart from its value is its *remark*. The remarks of training become the levels of a
category beside the values, so that nothing in such a column is lost.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells

Reading = tuple[np.ndarray, np.ndarray]  # the value of each row, and the mask of irregular rows


def regular(values: np.ndarray) -> Reading:
    """Return the reading of a column in which no row is irregular."""
    return values, np.zeros(len(values), bool)


@dataclass(frozen=True, kw_only=True)
class Quantity(ABC):
    """A column of numbers, dates or times.

    Attributes
    ----------
    remarks : tuple of str
        The remarks that were seen in training.
    lenient : bool
        Whether a cell with another remark is a missing value, with a warning, and not an error.
    """

    kind: ClassVar[str]
    remarks: tuple[str, ...] = ()
    lenient: bool = False

    @abstractmethod
    def read(self, cells: Cells) -> Reading:
        """Return the value of each row, or NaN, and the mask of the irregular rows."""

    @abstractmethod
    def describe(self, low: float, high: float) -> str:
        """Write a range of values for people."""

    def remark_in(self, text: str) -> str:
        """Return the remark of an irregular cell."""
        return text.casefold()

    def advice(self) -> str:
        """Say how to write a cell that could not be read."""
        return "Correct those cells, or leave them empty."

    def with_remarks(self, cells: Cells, irregular: np.ndarray) -> Self:
        """Return this column with the remarks of its irregular training cells as its levels."""
        if not irregular.any():
            return self
        remarks = {self.remark_in(text) for text in cells.where(irregular).distinct[0] if text}
        return replace(self, remarks=tuple(sorted(remarks)), lenient=True)

    def remark_codes(self, cells: Cells, irregular: np.ndarray) -> np.ndarray:
        """Return for each row 0 if it is regular, else its remark's code, or NaN if that is new."""
        codes = np.zeros(len(cells))
        if irregular.any():
            remarked = cells.where(irregular)
            codes[irregular], _ = remarked.parse(lambda text: self._codes.get(self.remark_in(text)))
        return codes

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {remark: code for code, remark in enumerate(self.remarks, start=1)}

    def read_strictly(self, cells: Cells) -> np.ndarray:
        """Return the value of each row, and refuse the column if any cell is irregular."""
        values, irregular = self.read(cells)
        if irregular.any():
            raise self.unreadable(cells, irregular)
        return values

    def unreadable(self, cells: Cells, rows: np.ndarray) -> AutostackError:
        """Return the error that refuses the cells of the rows in a mask."""
        problem = f"Column {cells.name!r} should hold {self.kind}s, but has {cells.examples(rows)}."
        return AutostackError(f"{problem} {self.advice()}")
