"""Which parts of an encoded matrix come from which of the user's own columns."""

from dataclasses import dataclass

import numpy as np

from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Sources:
    """A date is several columns of a matrix, and free text thousands. Users think of one."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    of_values: np.ndarray  # per column of `Matrix.values`, a position in `names`
    with_words: tuple[int, ...]  # per equal block of `Matrix.words`, likewise

    @classmethod
    def of(cls, encoder: TableEncoder) -> "Sources":
        position = {name: at for at, name in enumerate(encoder.kinds_)}
        return cls(
            tuple(position),
            tuple(column.kind for column in encoder.kinds_.values()),
            np.array([position[name] for name in encoder.sources_], dtype=int),
            tuple(position[name] for name in encoder.word_sources_),
        )

    def __len__(self) -> int:
        return len(self.names)

    def main_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The sources that have values, and the first column of `Matrix.values` of each."""
        sources, columns = np.unique(self.of_values, return_index=True)
        return sources, columns

    def of_words(self, X: Matrix) -> np.ndarray:
        """Per stored count of `X.words`, a position in `names`."""
        assert X.words is not None
        return np.array(self.with_words)[X.words.indices // self.block_width(X)]

    def block_width(self, X: Matrix) -> int:
        assert X.words is not None
        return X.words.shape[1] // len(self.with_words)
