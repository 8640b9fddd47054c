"""The kinds of column. Each remembers how it was written in training, and reads cells to match.

They are stored as data, so their fields are plain values, and a new field needs a default under
which stored columns read as they did.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import sparse

from autostack.table.columns.cells import Cells
from autostack.table.columns.moments import Date, Time
from autostack.table.columns.numbers import Number
from autostack.table.columns.quantity import Reading
from autostack.table.parsing.embedding import SentenceModelError, load_model
from autostack.table.parsing.numerals import GAPS
from autostack.table.parsing.words import WIDTH

# What `pandas.read_csv` turns into NaN.
_LOST_BY_PANDAS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
TRUTH = dict.fromkeys(GAPS, np.nan)
TRUTH |= dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1.0)
TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), 0.0)
_MANY_LEVELS = 30
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0")


@dataclass(frozen=True)
class Boolean:
    kind: ClassVar[str] = "boolean"

    def read(self, cells: Cells) -> Reading:
        return cells.parse(lambda text: TRUTH.get(text.casefold()))


@dataclass(frozen=True, eq=False)
class Category:
    kind: ClassVar[str] = "category"
    codes: dict[str, int]  # level -> position among the sorted levels
    loose_codes: dict[str, int] = field(default_factory=dict)  # where only one level fits
    null_code: int | None = None  # the level that pandas would have read as a gap
    worded: bool = False  # its levels are phrases, whose words are counted too

    @classmethod
    def of(cls, cells: Cells) -> "Category":
        texts, _ = cells.distinct
        levels = sorted({level_of(text) for text in texts} - {""})
        codes = {level: code for code, level in enumerate(levels)}
        loose = [loosely(level) for level in levels]
        claims = Counter(loose)
        lost = _LOST_BY_PANDAS & codes.keys()
        has_gaps = cells.array.null_count > 0
        return cls(
            codes,
            {key: code for code, key in enumerate(loose) if claims[key] == 1},
            codes[min(lost)] if len(lost) == 1 and not has_gaps else None,
            _share_words(levels),
        )

    def read(self, cells: Cells) -> Reading:
        values, unseen = cells.parse(self._code)
        if self.null_code is not None and not cells.spelling.untyped:
            values[cells.array.is_null().to_numpy(zero_copy_only=False)] = self.null_code
        return values, unseen

    def _code(self, text: str) -> float | None:
        if not text:
            return np.nan
        code = self.codes.get(text)
        if code is None:
            code = self.codes.get(level_of(text), self.loose_codes.get(loosely(text)))
        return code


@dataclass(frozen=True)
class Text:
    """Free text, as hashed counts of its words and, if it has a `model`, as embeddings."""

    kind: ClassVar[str] = "text"
    width: int = WIDTH
    pairs: bool = True
    model: str = ""
    digest: str = ""  # of that model's files
    size: int = 0  # of an embedding

    @classmethod
    def embedded_by(cls, source: str) -> "Text":
        model = load_model(source)
        return cls(model=model.source, digest=model.digest, size=model.size)

    def embed(self, cells: Cells) -> np.ndarray:
        """A row for each cell."""
        if (model := load_model(self.model)).digest != self.digest:
            raise SentenceModelError(
                f"The sentence model {self.model!r} has changed since it read column "
                f"{cells.name!r} in training. Put its files back, or search again."
            )
        return np.array(cells.each(model.embed))[cells.distinct[1]]

    def count(self, cells: Cells) -> sparse.csr_matrix:
        return cells.words.count(self.width, pairs=self.pairs)[cells.distinct[1]]


Column = Number | Boolean | Time | Date | Category | Text


def _share_words(levels: list[str]) -> bool:
    """Whether many levels are made of the same words, as job titles are."""
    sample = levels[:: 1 + len(levels) // 1000]
    phrases = [re.findall(r"[^\W\d_]{2,}", level.casefold()) for level in sample]
    uses = Counter(word for words in phrases for word in set(words))
    telling = {word for word, count in uses.items() if 1 < count < len(sample)}
    sharing = sum(len(words) > 1 and not telling.isdisjoint(words) for words in phrases)
    return len(levels) > _MANY_LEVELS and sharing > len(sample) / 3


def level_of(text: str) -> str:
    """7 and 7.0 are one level: pandas writes the latter once a column has a gap."""
    whole = text.endswith(".0") and _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def loosely(text: str) -> str:
    """What is left of a level after a spreadsheet or a typist: 01234 is 1234, and Pro. is pro."""
    if re.fullmatch(r"[+-]?\d+([.,]\d+)?", text):
        whole, _, fraction = text.replace(",", ".").partition(".")
        return f"{whole.lstrip('+0') or 0}.{fraction.rstrip('0')}"
    return text.casefold().rstrip(".")
