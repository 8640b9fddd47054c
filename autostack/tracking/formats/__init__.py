"""A search as data: how each of its records is written and read, in the present format."""
