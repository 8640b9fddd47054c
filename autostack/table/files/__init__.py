"""The file formats that tables come in."""

from collections.abc import Sequence

import pandas as pd

from autostack.errors import Notice


class FileTable(pd.DataFrame):
    """A frame that was read from a file, with the reader's `notices` about that file.

    A selection or a copy of it is a plain frame.
    """

    _metadata = ["notices"]  # noqa: RUF012
    notices: Sequence[Notice]
