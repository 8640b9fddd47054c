"""Find a row that is the sum of other rows, as the totals of a report are.

Such a row would distort a model and its score, but only its owner can say that it is no data. So
it is reported, and never removed. Only arithmetic counts as evidence: a level called "Subtotal"
or a firm called "Total" is data, and so is a row of averages.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.table.columns import Number
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import holds_numbers
from autostack.table.names import shown

# These four bound the time that the check takes on a large table.
_MAX_COLUMNS = 40
_MAX_NUMBER_COLUMNS = 10
_MAX_RUN = 2000  # rows in one subtotal
_LARGEST = 5  # rows tried in a column; below the grand totals come the subtotals

_MIN_TERMS = 5  # a sum of fewer rows, in one column, is too easily met by an outlier
_DWARFS = 3  # times every term; the last of 1, 2, 4, 8, ... nearly sums the others too
# The probability of a coincidence that is accepted. A row that dwarfs all others, or rows that
# are labelled as totals, are rare to begin with. Any run of rows has to agree in more digits.
_UNLIKELY = 0.05
_VERY_UNLIKELY = 1e-4

_TOTAL = (
    r"(?i)\b((sub|sous)-?)?tota+l|\b(sum|suma|somme|all|alle)\b"
    r"|summe\b|gesamt|итого|всего|[合总小][计計]"
)


def describe_total(columns: Iterable[Cells], labelled: np.ndarray) -> str | None:
    """Return a sentence about a row that sums other rows, or None if there is no such row.

    The rows that are tried are those at the table's ends, and the largest in each column. One is
    a total if it equals the sum of all other rows, or of a run of rows next to it, in more digits
    than coincidence explains. Rows with labels such as "North total" are also tried together,
    wherever they stand. Rows outside the mask `labelled` have no target, so they do no harm.
    """
    columns = list(islice(columns, _MAX_COLUMNS))
    numbers = dict(islice(_number_columns(columns), _MAX_NUMBER_COLUMNS))  # each name once
    if not numbers or len(labelled) <= _MIN_TERMS:
        return None
    texts = [cells for cells in columns if cells.is_text and cells.name not in numbers]
    sums = _Sums(np.array(list(numbers.values())).T)
    for row, agrees in sums.totals(texts, labelled):
        if agrees.any():
            label = next(filter(None, (cells.array[row].as_py() for cells in texts)), None)
            named = f" ({shown([label])})" if label else ""
            where = shown([name for name, agreed in zip(numbers, agrees, strict=True) if agreed], 3)
            return f"Data row {row + 1:,}{named} is a total: it sums other rows in {where}."
    return None


class _Sums:
    """A table's numbers, with zeros for missing values, and the tests of their sums.

    Each test returns a mask of the columns that show a sum, which is all false if it fails.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.overall = values.sum(axis=0)
        self.steps = np.array([_step(column[:: 1 + len(column) // 2000]) for column in values.T])

    def totals(self, texts: list[Cells], labelled: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each row that is tried, with the result of a test of it."""
        last = len(self.values) - 1
        largest = []
        for column in self.values.T:
            largest += np.argpartition(-np.abs(column), range(_LARGEST))[:_LARGEST].tolist()
        for row in dict.fromkeys([last, 0, *largest]):
            if labelled[row]:
                yield row, self._sums_the_table(row)
                yield row, self._is_subtotal(row, -1)
                yield row, self._is_subtotal(row, 1)
        for cells in texts:
            named = pc.match_substring_regex(cells.array, _TOTAL).fill_null(False)
            rows = named.to_numpy(zero_copy_only=False)
            if (rows & labelled).any():
                row = int(np.argmax(rows & labelled))
                yield row, self._sum_the_rest(rows)
                yield row, self._summed_run(row, -1)[0]

    def _sums_the_table(self, row: int) -> np.ndarray:
        """Test whether a row dwarfs, and sums, all other rows in any one column.

        Near the table's end, the rows below it may be an average and the like, and do not count.
        """
        own, agrees = self.values[row], np.zeros(len(self.steps), bool)
        is_near_the_end = row >= len(self.values) - _LARGEST
        # Most rows do not even dwarf their neighbour, which is quicker to see.
        for column in np.flatnonzero(np.abs(own) >= _DWARFS * np.abs(self.values[row - 1])):
            values = self.values[:, column]
            terms = values[:row] if is_near_the_end else np.delete(values, row)
            count = int(np.count_nonzero(terms))
            if count >= _MIN_TERMS and abs(own[column]) >= _DWARFS * np.abs(terms).max():
                # A report may round its grand total more than its rows.
                probability = self._coincidence(own, terms.sum(), count, slack=1e-3)
                agrees[column] = probability[column] < _UNLIKELY
        return agrees

    def _is_subtotal(self, row: int, direction: int) -> np.ndarray:
        """Test whether a row sums a run that ends at the table's edge, or at another such row.

        One run in mid-table proves nothing: on a menu, 20 nuggets are the sum of 10, 6 and 4.
        """
        agrees, beyond = self._summed_run(row, direction)
        if agrees.any() and 0 <= beyond < len(self.values):
            agrees &= self._summed_run(beyond, direction)[0]
        return agrees

    def _summed_run(self, row: int, direction: int) -> tuple[np.ndarray, int]:
        """Test whether half a row's numbers sum the next rows, and return the row beyond those."""
        own, run = self.values[row], self.values[row::direction][1 : _MAX_RUN + 1]
        terms = np.cumsum(run != 0, axis=0)
        probability = self._coincidence(own, np.cumsum(run, axis=0), terms)
        probability[terms < 3] = 1  # a copy of a row, or a bundle of two, is no total
        agrees = probability < 1
        # A long run offers many places at which to stop.
        proven = probability.prod(axis=1) * np.arange(1, len(run) + 1) < _VERY_UNLIKELY
        # One column is not enough: the changes of a series add up to one change over and over.
        proven &= 2 * agrees.sum(axis=1) >= np.count_nonzero(own)
        length = 1 + np.flatnonzero(proven).max(initial=0)
        return agrees[proven].any(axis=0), row + direction * (length + 1)

    def _sum_the_rest(self, rows: np.ndarray) -> np.ndarray:
        """Test whether a few rows add up to the rest, once for each of up to three levels."""
        own = rows @ self.values
        count = int(np.count_nonzero(~rows))
        agrees = np.zeros(len(own), bool)
        # The rows have to be few, since the two halves of a balanced design have equal sums too.
        if count >= max(_MIN_TERMS, 1.5 * rows.sum()):
            for levels in (1, 2, 3):
                agrees |= self._coincidence(own, levels * (self.overall - own), count) < _UNLIKELY
        return agrees

    def _coincidence(
        self, stated: np.ndarray, summed: np.ndarray, terms: int | np.ndarray, slack: float = 0
    ) -> np.ndarray:
        """Return the probability that a number of this size comes so close to a sum by accident.

        It is 1 where the two differ by more than the rounding of the terms, and by more than the
        fraction `slack`.
        """
        size, residual = np.abs(stated), np.abs(stated - summed)
        close = residual <= np.maximum(self.steps * np.sqrt(terms) / 2, slack * size)
        width = 2 * residual + self.steps
        return np.where(close, width / np.maximum(size, width), 1)


def _number_columns(columns: list[Cells]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the values of each column of numbers, with zeros for the other cells."""
    for cells in columns:
        with suppress(AutostackError):  # if the column is used, it is refused later
            if holds_numbers(cells):
                values, _ = Number.of(cells).read(cells)
                yield cells.name, np.where(np.abs(values) < 1e18, values, 0)


def _step(values: np.ndarray) -> float:
    """Return the greatest number of which all values are multiples, down to a millionth of them."""
    grain = 10 ** np.floor(np.log10(np.abs(values).max() or 1) - 12)
    step = np.gcd.reduce(np.round(values / grain).astype(np.int64)) * grain
    return float(max(step, np.abs(values).mean() / 1e6, grain))
