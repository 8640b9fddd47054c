"""Whole columns: their cells, their kinds, and how a kind is told from the cells."""

from autostack.table.columns.kinds import Boolean, Category, Column, Text
from autostack.table.columns.moments import Date, Time
from autostack.table.columns.numbers import Number
from autostack.table.columns.quantity import Quantity

__all__ = ["Boolean", "Category", "Column", "Date", "Number", "Quantity", "Text", "Time"]
