"""Row numbers and IDs, which say nothing about new rows but may give away the file's order.

That no value repeats proves nothing: distances, ranks, weeks and lists of tags need not repeat
either. A column is an identifier only if its name, or the shape of its cells, says so as well.
"""

import re

import numpy as np
import pandas as pd

from autostack.table.columns import Category, Column, Number
from autostack.table.columns.cells import Cells

_NEARLY_ALL = 0.95  # of the rows, which allows for a few that were entered twice
_YEARS = (1500, 2200)  # a saved index within this range is a feature

# These patterns match a whole name in lower-case words: customerID is "customer id". A name that
# merely ends in "number" is none of them, since a Reynolds number is a measurement.
_SUBJECTS = (
    "customer|client|user|patient|subject|participant|respondent|employee|student|person"
    "|record|observation|obs"
)
_NUMBERED = (
    f"{_SUBJECTS}|id|row|case|sample|serial|member|cust|emp|order|invoice|account|acct|ticket"
    "|transaction|policy|claim|loan|contract|booking|receipt|reference|ref|application|product|item"
)
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|guid|ssn|identifier)|id .*|key|{_SUBJECTS}"
    rf"|(.* )?({_NUMBERED}) ?(id|key|code|idx|index|number|num|no|nr|#)"
)
# What pandas and R call an index that was saved with its table, also twice or before a join.
_SAVED_INDEX = re.compile(r"(unnamed 0|row ?names)( \d+| [xy])*")
# Names that a count or a price index may have too.
_COUNTER_NAME = re.compile(
    r"(index|idx|level 0|1|row|case|serial|seq|#|(s|sl|sr|lfd)? ?(number|num|no|nr))( \d+| [xy])*"
)
# Names of text that labels a row, if it never repeats and has no words in common.
_LABEL_NAME = re.compile(r"(.* )?(name|code|key|ref|reference|sku)")
# A UUID or hash, an e-mail address, or a serial number like C-0017 that is not a year like FY2017.
_KEY = re.compile(r"(?i)[\da-f][\da-f-]{23,}|\S+@\S+\.\w+|[a-z]+[-_]?(?!19|20)\d{4,}|0\d{4,}")


def is_identifier(column: Column, cells: Cells) -> bool:
    """Tell whether a column can be nothing but a name for each row.

    That holds for a saved index, for whole numbers or levels that hardly repeat and are named like
    an ID, for a counter that is named like one, and for levels that have the shape of keys.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cells.name)
    name = " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))
    if isinstance(column, Category):
        if len(column.codes) < _NEARLY_ALL * len(cells):
            return False
        if any(pattern.fullmatch(name) for pattern in (_ID_NAME, _SAVED_INDEX, _COUNTER_NAME)):
            return True
        if _LABEL_NAME.fullmatch(name) and not column.worded:
            return True
        return 2 * len(list(filter(_KEY.fullmatch, cells.sample))) > len(cells.sample)
    if not isinstance(column, Number) or column.unit or column.currency:
        return False
    values, _ = column.read(cells)
    values = values[np.isfinite(values)]
    if len(values) < _NEARLY_ALL * len(cells) or (values % 1).any():
        return False
    n_distinct = len(pd.unique(values))
    if _ID_NAME.fullmatch(name):
        return n_distinct >= _NEARLY_ALL * len(values)
    if values.min() >= _YEARS[0] and values.max() <= _YEARS[1]:
        return False
    if _COUNTER_NAME.fullmatch(name):
        # A counter starts again where tables were joined, and may have been shuffled since.
        counts_up = np.mean(np.diff(values) == 1) > 0.9
        return bool(counts_up or len(values) == n_distinct > np.ptp(values) / 2)
    return bool(_SAVED_INDEX.fullmatch(name))
