"""What numbers, dates and times share: a value in most cells, and a remark in the others."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells

# Values, and which rows are odd: they hold no value, or more than one. None stands for no such row.
Reading = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True, kw_only=True)
class Quantity(ABC):
    """A column of values. What its odd cells say, such as "unknown", is a category beside it."""

    kind: ClassVar[str]
    remarks: tuple[str, ...] = ()  # of the odd cells in training
    lenient: bool = False  # an odd cell with another remark is a gap, not an error

    @abstractmethod
    def read(self, cells: Cells) -> Reading: ...

    @abstractmethod
    def describe(self, low: float, high: float) -> str:
        """A range of values, for people."""

    def remark_in(self, text: str) -> str:
        return text.casefold()

    def advice(self) -> str:
        """How to write a cell that could not be read."""
        return ""

    def with_remarks(self, cells: Cells, odd: np.ndarray | None) -> Self:
        if odd is None or not odd.any():
            return self
        remarks = {self.remark_in(text) for text in cells.where(odd).distinct[0] if text}
        return replace(self, remarks=tuple(sorted(remarks)), lenient=True)

    def remark_codes(self, cells: Cells, odd: np.ndarray | None) -> np.ndarray:
        """For each row 0 if it is not odd, else its remark's code, or NaN if that is new."""
        codes = np.zeros(len(cells))
        if odd is not None and odd.any():
            codes[odd], _ = cells.where(odd).parse(lambda t: self._codes.get(self.remark_in(t)))
        return codes

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {remark: code for code, remark in enumerate(self.remarks, start=1)}

    def read_strictly(self, cells: Cells) -> np.ndarray:
        """The values of a column in which no cell may be odd."""
        values, odd = self.read(cells)
        if odd is not None and odd.any():
            raise self.unreadable(cells, odd)
        return values

    def unreadable(self, cells: Cells, rows: np.ndarray) -> AutostackError:
        problem = f"Column {cells.name!r} should hold {self.kind}s, but has {cells.examples(rows)}."
        return AutostackError(f"{problem} {self.advice()}".strip())
