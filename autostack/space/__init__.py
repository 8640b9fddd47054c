"""Search spaces: what a study may try, as data."""
