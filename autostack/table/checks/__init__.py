"""The checks of a table before a search: for totals, copied rows and leaks."""
