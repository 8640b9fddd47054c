"""Rows that sum up other rows: totals, subtotals and averages.

They are known by their arithmetic. Each number that equals the sum of other rows is evidence,
counted in the digits that agree, and so are a telling label, an odd gap and a great size.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.table.columns import Number
from autostack.table.columns.cells import Cells, Table
from autostack.table.columns.kinds import holds_numbers
from autostack.table.parsing import summary_words as words

_MAX_COLUMNS = 40  # that are looked at
_MAX_NUMBER_COLUMNS = 10
_EDGE = 4  # rows at each end of the table
_RUNS = (64, 5000)  # the rows of a subtotal are looked for among so many
_PROOF = 8  # digits
_LABEL, _GAP, _SIZE = 5, 3, 3  # what these signs are worth, in digits
_LEAST_DIGITS = _PROOF - _LABEL


def summary_rows(X: Any) -> np.ndarray:
    """A mask of the rows of a table that sum up others."""
    return find_summaries(Table(X).surveyed_columns().values())


def find_summaries(columns: Iterable[Cells]) -> np.ndarray:
    ledger = _Ledger(list(islice(columns, _MAX_COLUMNS)))
    if ledger.values.size and len(ledger.values) > _EDGE:
        ledger.find_named_totals()
        ledger.find_grand_totals()
        ledger.find_subtotals(np.flatnonzero(~ledger.found))
        ledger.find_subtotals(np.flatnonzero(~ledger.found)[::-1])
        ledger.find_summary_levels()
    return ledger.found


class _Ledger:
    """A table's numbers, with gaps as zeros, and the summary rows `found` so far."""

    def __init__(self, columns: list[Cells]) -> None:
        self.columns, n_rows = columns, max(map(len, columns), default=0)
        self.texts = [cells for cells in columns if cells.is_text and cells.floats is None]
        self.values = np.array(list(islice(_numbers(columns), _MAX_NUMBER_COLUMNS))).T
        self.found = np.zeros(n_rows, bool)
        self.edges = [*range(_EDGE), *range(n_rows - _EDGE, n_rows)]
        self.sample = self.values[:: 1 + n_rows // 2000]
        self.usual = np.array([np.quantile(np.abs(column), 0.75) for column in self.sample.T])
        self.steps = np.array([_step(column) for column in self.sample.T])

    def find_named_totals(self) -> None:
        """Rows that stand out, under a label that says "Subtotal" or is found at an end only."""
        for cells in self.texts:
            texts, rows = cells.distinct
            counts = cells.counts()
            ends = np.unique(np.concatenate([rows[: 2 * _EDGE], rows[-2 * _EDGE :]]))
            lone = [at for at in ends if counts[at] == 1]
            named = [at for at in lone if words.is_summary(texts[at])]
            named += [at for at, text in enumerate(texts) if words.is_subtotal(text)]
            named = [at for at in named if self._stand_out(rows == at)]
            named += [at for at in lone if named and words.is_statistic(texts[at])]
            if named:
                self.found |= np.isin(rows, named) & self.values.any(axis=1)

    def find_grand_totals(self) -> None:
        """Rows that are the sum or the mean of all others. Subtotals make that sum a multiple."""
        largest = [np.abs(column).argmax() for column in self.values.T]
        spread = np.median(np.abs(self.sample - self.sample.mean(axis=0)), axis=0)
        total, count = ~self.found @ self.values, np.count_nonzero(~self.found)
        for row in dict.fromkeys([*largest, *self.edges]):
            if self.found[row] or count < _EDGE:
                continue
            own = self.values[row]
            digits = [self._digits(own, (total - own) / times, count) for times in (1, 2, 3)]
            if row in self.edges:
                digits.append(self._digits(own, (total - own) / (count - 1), 1, 10 * spread) - 1)
            best = np.max(digits, axis=0)
            # Few rows are tried here, so one sum that dwarfs all other rows is proof by itself.
            sums = np.flatnonzero(digits[0] >= _LEAST_DIGITS).tolist()
            if any(self._dwarfs_others(row, column) for column in sums) or self._is_proven(
                row, best
            ):
                self.found[row], total, count = True, total - own, count - 1

    def find_subtotals(self, rows: np.ndarray) -> None:
        """Rows that sum the run before them, in the order of `rows`, or several such runs."""
        start, carried = 0, np.zeros(len(self.steps))
        while (length := self._first_run(rows[start:], chained=start > 0)) is not None:
            self.found[rows[start + length]] = True
            carried += self.values[rows[start + length]]
            start += length + 1
            for row in rows[start : start + 1]:
                if self._is_proven(row, self._digits(self.values[row], carried, start)):
                    self.found[row], start, carried = True, start + 1, 0 * carried

    def find_summary_levels(self) -> None:
        """A level such as "All" whose rows, wherever they stand, add up to all the others."""
        for cells in self.texts:
            for label in filter(words.may_be_summary, cells.sample):
                own = _holding(cells, label) & ~self.found
                others = ~own & ~self.found
                digits = self._digits(own @ self.values, others @ self.values, others.sum())
                if 1.5 * own.sum() < others.sum() and digits.max() >= _LEAST_DIGITS:
                    self.found |= own

    def _stand_out(self, rows: np.ndarray) -> bool:
        """By their size or gaps, or by lying at the centre. A firm named Total does not."""
        own, others = self.values[rows], self.values[~rows]
        if not len(others):
            return False
        if any(_have_odd_gaps(cells, np.flatnonzero(rows)) for cells in self.columns):
            return True
        usual = np.maximum(np.quantile(np.abs(others), 0.75, axis=0), self.steps)
        is_central = np.abs(own - others.mean(axis=0)) <= others.std(axis=0) / 2 + self.steps / 2
        is_great = np.median(np.abs(own), axis=0) > 2 * usual
        return bool(is_great.any() or is_central.all())

    def _first_run(self, rows: np.ndarray, *, chained: bool) -> int | None:
        """How many of the rows come before the first one that is their sum."""
        for size in _RUNS:
            run = self.values[rows[:size]]
            lengths = np.arange(1, len(run))[:, None]
            sums, gross = np.cumsum(run, axis=0)[:-1], np.cumsum(np.abs(run), axis=0)[:-1]
            digits = self._digits(run[1:], sums, lengths)
            # Where signs cancel, the sum keeps coming back to the size of a row by chance.
            cancelled = np.log10((gross + self.steps) / (np.abs(sums) + self.steps))
            digits = np.maximum(digits - cancelled, 0)
            if not chained:  # or a copy of a row would pass for its subtotal
                digits *= np.cumsum(run != 0, axis=0)[:-1] > 1
            for at in np.flatnonzero(digits.sum(axis=1) >= _LEAST_DIGITS)[:_EDGE].tolist():
                if self._is_proven(rows[at + 1], digits[at]):
                    return at + 1
        return None

    def _digits(self, stated: Any, computed: Any, terms: Any, size: Any = None) -> np.ndarray:
        """In how many digits numbers agree; zero where more than rounding sets them apart."""
        size = np.abs(stated) if size is None else size
        miss = np.abs(stated - computed)
        agree = miss <= np.maximum(self.steps * np.sqrt(terms), size / 1000)
        ratio = size / (2 * miss + self.steps)
        return np.log10(np.where(agree & (ratio >= 10) & (stated != 0), ratio, 1))

    def _dwarfs_others(self, row: int, column: int) -> bool:
        sizes = np.abs(self.values[:, column])
        return bool(np.count_nonzero(sizes[~self.found] > sizes[row] / 4) == 1)

    def _is_proven(self, row: int, digits: np.ndarray) -> bool:
        agreeing, own = digits > 0, np.abs(self.values[row])
        if (evidence := digits[agreeing].sum()) < _LEAST_DIGITS:
            return False
        if any(_has_telling_label(cells, row) for cells in self.texts):
            return bool(3 * agreeing.sum() >= np.count_nonzero(own))
        evidence += _SIZE * bool((own > 10 * self.usual)[agreeing].all())
        evidence += _GAP * any(_have_odd_gaps(cells, [row]) for cells in self.columns)
        return bool(evidence >= _PROOF and 2 * agreeing.sum() >= np.count_nonzero(own))


def _numbers(columns: list[Cells]) -> Iterator[np.ndarray]:
    for cells in columns:
        if cells.is_numeric or (
            cells.is_text and (cells.floats is not None or holds_numbers(cells))
        ):
            with suppress(AutostackError):  # if the column is used, it is refused later
                values, _ = Number(scale="count").read(cells)
                yield np.where(np.abs(values) < 1e18, values, 0)


def _step(values: np.ndarray) -> float:
    """The greatest number of which all are multiples, down to a millionth of their size."""
    grain = 10 ** np.floor(np.log10(np.abs(values).max() or 1) - 12)
    step = np.gcd.reduce(np.round(values / grain).astype(np.int64)) * grain
    return float(max(step, np.abs(values).mean() / 1e6, grain))


def _holding(cells: Cells, label: str) -> np.ndarray:
    texts, rows = cells.distinct
    return np.array([text == label for text in texts])[rows]


def _has_telling_label(cells: Cells, row: int) -> bool:
    """Unlike a rating of "Average", which many rows have."""
    texts, rows = cells.distinct
    return words.may_be_summary(texts[rows[row]]) and cells.counts()[rows[row]] < len(cells) / 4


def _have_odd_gaps(cells: Cells, rows: Any) -> bool:
    """Whether all these rows are empty in a column that most others fill."""
    gaps = cells.array.take(rows).null_count
    return gaps == len(rows) and cells.array.null_count - gaps < (len(cells) - gaps) / 3
