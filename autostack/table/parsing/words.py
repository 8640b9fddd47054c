"""Text as hashed counts of words and word pairs, which store no vocabulary and learn nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

from autostack.table.parsing.numerals import GAPS

WIDTH = 2**20  # of one column's counts

# Chinese and Japanese have no spaces, so each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|[\U0001f300-\U0001faff]")
_PRIME = 1_000_003


def words_in(text: str) -> list[str]:
    text = text.casefold()
    return [] if text in GAPS else _WORD.findall(text)


@dataclass(frozen=True, eq=False)
class HashedWords:
    """The words of some texts, one after another."""

    hashes: np.ndarray
    owners: np.ndarray  # the position of each word's text
    n_texts: int

    @classmethod
    def of(cls, texts: Sequence[str]) -> "HashedWords":
        hashes = [[abs(murmurhash3_32(word)) for word in words_in(text)] for text in texts]
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), [len(row) for row in hashes])
        return cls(np.fromiter(chain.from_iterable(hashes), np.int64), owners, len(texts))

    def count(self, width: int, *, pairs: bool) -> sparse.csr_matrix:
        """A row for each text. With `pairs`, neighbouring words are counted in the second half."""
        buckets = width // 2 if pairs else width
        terms, owners = self.hashes % buckets, self.owners
        if pairs:
            within = owners[:-1] == owners[1:]
            joined = (self.hashes[:-1] * _PRIME + self.hashes[1:])[within]
            terms = np.concatenate([terms, buckets + joined % buckets])
            owners = np.concatenate([owners, owners[1:][within]])
        ones = np.ones(len(terms), np.float32)
        return sparse.csr_matrix((ones, (owners, terms)), shape=(self.n_texts, width))
