"""Whole columns: their cells, their kinds, and how a kind is told from the cells."""

from autostack.table.columns.kinds import Boolean, Category, Column, Date, Number, Text, Time

__all__ = ["Boolean", "Category", "Column", "Date", "Number", "Text", "Time"]
