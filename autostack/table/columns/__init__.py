"""The columns of a table: their cells, their kinds, and how a kind is told from the cells.

A cell is kept as written, read in the one way that its file allows, or refused with the option
that settles it. A feature whose reading is in doubt stays a category or text.
"""

from autostack.table.columns.dates import Date, Time
from autostack.table.columns.kinds import Boolean, Category, Column
from autostack.table.columns.numbers import Number
from autostack.table.columns.quantity import Quantity
from autostack.table.columns.text import Text

__all__ = ["Boolean", "Category", "Column", "Date", "Number", "Quantity", "Text", "Time"]
