"""How large a table may be. Past a limit, autostack refuses instead of running out of memory."""

from autostack.errors import AutostackError

MIN_ROWS = 10
MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 20_000_000
MAX_UNPACKED_BYTES = 2 * 10**9  # of a file that is read whole
MAX_CELLS = 500_000_000  # likewise


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise AutostackError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_size(*, unpacked_bytes: int = 0, cells: int = 0) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES / 1e9:g} GB when unpacked"
    elif cells > MAX_CELLS:
        limit = f"{MAX_CELLS:,} cells"
    else:
        return
    raise AutostackError(f"The table is over the limit of {limit}. Use a sample of its rows.")
