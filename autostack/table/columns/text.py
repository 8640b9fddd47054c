"""Columns of free text, as hashed counts of words and, if asked for, as sentence embeddings.

Hashing stores no vocabulary and learns nothing from the rows, so it can be done once, before the
folds are made.
"""

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.columns.spelling import MISSING

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDING_PACKAGES = ("huggingface_hub", "onnxruntime", "tokenizers")
MODEL_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAX_TOKENS = 128  # of a cell; the default model was trained on texts of this length
_PRIME = 1_000_003  # mixes the hashes of two words into that of their pair

# Japanese, Chinese, Thai, Lao, Burmese and Khmer have no spaces, so each character is a word.
# These patterns are slow to compile, so that waits until a table has text.
_UNSPACED = "[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
_PLAIN_WORD = r"[\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"


@dataclass(frozen=True)
class Text:
    """A column of free text.

    Attributes
    ----------
    width : int
        The number of hash buckets.
    pairs : bool
        Whether neighbouring words are counted too, in the second half of the buckets.
    symbols : bool
        Whether symbols are words, and words keep their combining marks. Without it, words are
        split as the encoders of stored formats 1 to 3 split them.
    model : str
        The source of the `SentenceModel` that also embeds the text, if there is one.
    digest : str
        The SHA-256 of that model's files.
    size : int
        The length of an embedding.
    """

    kind: ClassVar[str] = "text"
    width: int = 2**20
    pairs: bool = True
    symbols: bool = False
    model: str = ""
    digest: str = ""
    size: int = 0

    @classmethod
    def embedded_by(cls, source: str) -> "Text":
        """Return a column that is counted, and also embedded by the model at `source`."""
        model = load_model(source)
        return cls(symbols=True, model=model.source, digest=model.digest, size=model.size)

    def count(self, cells: Cells) -> sparse.csr_matrix:
        """Count the words and pairs of words in each row, by hash bucket."""
        texts = cells.each(_hash_words, self.symbols)
        hashes = np.fromiter(chain.from_iterable(texts), np.int64)
        owners = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in texts])
        buckets = self.width // 2 if self.pairs else self.width
        terms = hashes % buckets
        if self.pairs:
            within = owners[:-1] == owners[1:]
            pairs = (hashes[:-1] * _PRIME + hashes[1:])[within]
            terms = np.concatenate([terms, buckets + pairs % buckets])
            owners = np.concatenate([owners, owners[1:][within]])
        ones = np.ones(len(terms), np.float32)
        counts = sparse.csr_matrix((ones, (owners, terms)), shape=(len(texts), self.width))
        return counts[cells.distinct[1]]

    def embed(self, cells: Cells) -> np.ndarray:
        """Return the embedding of each row, and refuse a model that has changed since training."""
        model = load_model(self.model)
        if model.digest != self.digest:
            raise SentenceModelError(
                f"The sentence model {self.model!r} has changed since it read column "
                f"{cells.name!r} in training. Put its files back, or search again."
            )
        return np.array(cells.each(model.embed))[cells.distinct[1]]


def split_words(text: str) -> list[str]:
    """Split text into lower-case words and symbols, and drop its punctuation.

    A word keeps its combining marks, which are the vowels of Hindi and many other languages.
    """
    return "".join(map(_spaced, text.casefold())).split()


@cache
def _spaced(character: str) -> str:
    """Return a character as it is within a word, between spaces if it is a word, or a space."""
    category = unicodedata.category(character)[0]
    if category == "S" or character in "%#" or re.match(_UNSPACED, character):
        return f" {character} "
    if category in "LMN" or character == "_":
        return character
    return " "


def _hash_words(text: str, symbols: bool) -> np.ndarray:
    """Return the hashes of a cell's words, in order. A missing value has none."""
    text = text.casefold()
    if text in MISSING:
        text = ""
    words = split_words(text) if symbols else re.findall(_PLAIN_WORD, text)
    return np.array([abs(murmurhash3_32(word)) for word in words], np.int64)


class SentenceModelError(AutostackError):
    """A sentence model is not at hand, which says nothing against the rows that it was to read."""


class SentenceModel:
    """A pretrained sentence model, run as ONNX on the CPU.

    Such a model knows that a donkey is like a horse, even if the table has no donkey. It reads a
    cell's first 128 tokens, and their states are averaged. The default, all-MiniLM-L6-v2, reads
    English, and is 23 MB that are fetched once from the Hugging Face hub.

    Each different cell is embedded in training and in every prediction. That is slow, counts
    towards the time budget, and is never cut short. A stored model holds the source and a digest,
    and not the weights, so it needs the same revision or folder wherever it runs.

    Parameters
    ----------
    source : str
        A folder, or a model on the hub as "owner/name" or "owner/name@revision". It must have
        tokenizer.json and onnx/model_quantized.onnx.
    """

    def __init__(self, source: str) -> None:
        for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
            os.environ.setdefault(switch, "1")  # each library reads its switch as it starts
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.source, (vocabulary, weights) = _locate(source)
        self.digest = hashlib.sha256(vocabulary.read_bytes() + weights.read_bytes()).hexdigest()
        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MAX_TOKENS), None
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]
        self.size = len(self._mean_of_tokens("a"))

    def embed(self, text: str) -> np.ndarray:
        """Return the embedding of one text, of length 1, or NaNs for an empty text.

        Texts are not batched, since a quantised model rounds each by the others in its batch.
        """
        if not text:
            return np.full(self.size, np.nan, np.float32)
        mean = self._mean_of_tokens(text)
        return mean / np.linalg.norm(mean)

    def _mean_of_tokens(self, text: str) -> np.ndarray:
        """Run the model on a text, and average the last states of its tokens."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return states[0].mean(axis=0)


@cache
def load_model(source: str) -> SentenceModel:
    """Load a sentence model once in each process, or say in one error why that is impossible."""
    if missing := [package for package in EMBEDDING_PACKAGES if not find_spec(package)]:
        raise SentenceModelError(f"Embedded text needs `pip install {' '.join(missing)}`.")
    try:
        return SentenceModel(source)
    except Exception as error:  # the three libraries' errors have no narrower base
        reason = str(error).strip().partition("\n")[0]
        raise SentenceModelError(
            f"The sentence model {source!r} cannot be loaded. It must be a folder, or a model on "
            f"the Hugging Face hub, with {' and '.join(MODEL_FILES)}. {reason}"
        ) from error


def _locate(source: str) -> tuple[str, list[Path]]:
    """Return a name that will find the same model later and from anywhere, and its files."""
    folder = Path(source).expanduser()
    if folder.is_absolute() or folder.is_dir():
        return str(folder.absolute()), [folder / file for file in MODEL_FILES]
    from huggingface_hub import hf_hub_download

    name, _, revision = source.partition("@")
    files = [Path(hf_hub_download(name, file, revision=revision or None)) for file in MODEL_FILES]
    return f"{name}@{files[0].parent.name}", files  # the hub's cache has a folder for each commit
