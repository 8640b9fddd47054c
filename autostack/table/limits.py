"""How large a table may be. Past a limit, autostack refuses instead of running out of memory.

A file to predict may be of any length, as it is read in chunks. A sheet may span no more than
100,000,000 cells, which is the limit of the library that reads it.
"""

from autostack.errors import AutostackError

MIN_ROWS = 10  # with a target
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000  # in a text file
MAX_LINE_CHARACTERS = 20_000_000
MAX_UNPACKED_BYTES = 2 * 10**9  # of a file that is read whole
MAX_CELLS = 500_000_000  # likewise, and a sparse matrix's zeros count


def check_width(columns: int) -> None:
    """Refuse a table with too many columns."""
    if columns > MAX_COLUMNS:
        raise AutostackError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_size(*, unpacked_bytes: int = 0, cells: int = 0) -> None:
    """Refuse a table that is too large to hold in memory."""
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES / 1e9:g} GB when unpacked"
    elif cells > MAX_CELLS:
        limit = f"{MAX_CELLS:,} cells"
    else:
        return
    raise AutostackError(f"The table is over the limit of {limit}. Use a sample of its rows.")
