"""Free text as a few dense columns."""

import numpy as np
from scipy import sparse

N_TOPICS = 48
MAX_TERMS = 20_000
SAMPLE_ROWS = 10_000


class Topics:
    """TF-IDF, then a truncated SVD, over the terms that at least two training rows share."""

    def __init__(self, words: sparse.csr_matrix) -> None:
        from sklearn.utils.extmath import randomized_svd

        sample = words[np.random.default_rng(0).permutation(words.shape[0])[:SAMPLE_ROWS]]
        terms, rows_with = np.unique(sample.indices, return_counts=True)
        kept = np.argsort(-rows_with, kind="stable")[: np.clip((rows_with > 1).sum(), 1, MAX_TERMS)]
        self.terms = terms[kept]
        self.idf = (1 + np.log(sample.shape[0] / rows_with[kept])).astype(np.float32)
        self.axes = np.zeros((0, 1), np.float32)
        if len(self.terms):
            count = min(N_TOPICS, len(self.terms), sample.shape[0])
            axes = randomized_svd(self._weigh(sample), count, n_iter=2, random_state=0)[2]
            self.axes = np.ascontiguousarray(axes.T)

    def _weigh(self, words: sparse.csr_matrix) -> sparse.csr_matrix:
        weighed = words[:, self.terms].astype(np.float32)
        weighed.data = np.log1p(weighed.data) * self.idf[weighed.indices]
        row = np.repeat(np.arange(weighed.shape[0]), np.diff(weighed.indptr))
        weighed.data /= np.sqrt(np.bincount(row, weighed.data**2))[row]
        return weighed

    def transform(self, words: sparse.csr_matrix) -> np.ndarray:
        return self._weigh(words) @ self.axes
