"""Which parts of an encoded matrix come from which of the user's own columns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from autostack.table.encoder import TableEncoder

_STRINGS = ("category", "text")


@dataclass(frozen=True, eq=False)
class Sources:
    """The user's columns behind a matrix, in which drift and explanations are reported.

    A date is several columns of a matrix, and free text is thousands, but each is one source.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # "order" for the column that orders the rows, whatever it holds
    of_values: np.ndarray  # for each column of `Matrix.values`, a position in `names`
    with_words: tuple[int, ...]  # for each equal block of `Matrix.words`, a position in `names`
    of_strings: tuple[int, ...] = ()  # for each column of `Matrix.strings`, likewise

    @classmethod
    def of(cls, encoder: TableEncoder) -> "Sources":
        """Read the sources from a fitted encoder. They are the columns before any preprocessor."""
        encoder = encoder.reader
        strings = [name for name, column in encoder.kinds_.items() if column.kind in _STRINGS]
        kinds = {name: column.kind for name, column in encoder.kinds_.items()}
        kinds |= {
            c.name: "order" for c in encoder.columns_ if c.kind == "order" and c.name in kinds
        }
        position = {name: at for at, name in enumerate(kinds)}
        return cls(
            tuple(kinds),
            tuple(kinds.values()),
            np.array([position[name] for name in encoder.sources_], dtype=int),
            tuple(position[name] for name in encoder.word_sources_),
            tuple(position[name] for name in strings if encoder.reversible),
        )

    def __len__(self) -> int:
        return len(self.names)

    def first_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sources that are in `Matrix.values`, and the first column there of each."""
        return np.unique(self.of_values, return_index=True)

    def of_words(self, words: sparse.csr_matrix) -> np.ndarray:
        """Return the source of each stored count of `Matrix.words`."""
        block_width = words.shape[1] // len(self.with_words)
        return np.array(self.with_words)[words.indices // block_width]
