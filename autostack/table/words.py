"""Free text as hashed word counts, which need no vocabulary and so learn nothing."""

import re
from collections.abc import Sequence

from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from autostack.table.cells import Cells
from autostack.table.numerals import GAPS

WIDTH = 2**15  # shared by all text columns

# Chinese and Japanese have no spaces, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[\U0001f300-\U0001faff]")


def words_in(text: str) -> list[str]:
    text = text.casefold()
    return [] if text in GAPS else _WORD.findall(text)


def count_words(columns: Sequence[Cells]) -> sparse.csr_matrix:
    """A block of counts for each column, side by side."""
    hasher = FeatureHasher(WIDTH // len(columns), input_type="string", alternate_sign=False)
    blocks = []
    for cells in columns:
        texts, rows = cells.distinct
        blocks.append(sparse.csr_matrix(hasher.transform(map(words_in, texts)))[rows])
    return sparse.hstack(blocks, format="csr")
