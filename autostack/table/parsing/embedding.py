"""Text as what a pretrained sentence model makes of it. The model runs as ONNX, on the CPU."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from autostack.errors import AutostackError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
PACKAGES = ("huggingface_hub", "onnxruntime", "tokenizers")
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
MAX_TOKENS = 128


class SentenceModelError(AutostackError):
    """The model is not at hand. That says nothing against the rows that it was to read."""


class SentenceModel:
    """From a folder, or from the Hugging Face hub as `owner/name` or `owner/name@revision`."""

    def __init__(self, source: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.source, (vocabulary, weights) = _locate(source)
        self.digest = hashlib.sha256(vocabulary.read_bytes() + weights.read_bytes()).hexdigest()
        tokenizer = Tokenizer.from_file(str(vocabulary))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=MAX_TOKENS), None
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        self._inputs = [one.name for one in self._session.get_inputs()]
        self.size = len(self._mean_of_tokens("a"))

    def embed(self, text: str) -> np.ndarray:
        """One text at a time: a quantised model rounds each by the others in its batch."""
        if not text:
            return np.full(self.size, np.nan, np.float32)
        mean = self._mean_of_tokens(text)
        return mean / np.linalg.norm(mean)

    def _mean_of_tokens(self, text: str) -> np.ndarray:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return states[0].mean(axis=0)


@cache
def load_model(source: str) -> SentenceModel:
    if missing := [package for package in PACKAGES if not find_spec(package)]:
        raise SentenceModelError(f"Embedded text needs `pip install {' '.join(missing)}`.")
    try:
        return SentenceModel(source)
    except Exception as error:  # the three libraries' errors have no narrower base
        reason = str(error).strip().partition("\n")[0]
        raise SentenceModelError(
            f"The sentence model {source!r} cannot be loaded. It must be a folder, or a model on "
            f"the Hugging Face hub, with {' and '.join(FILES)}. {reason}"
        ) from error


def _locate(source: str) -> tuple[str, list[Path]]:
    """A name that will find the same model later and from anywhere, and its files."""
    if (folder := Path(source).expanduser()).is_absolute() or folder.is_dir():
        return str(folder.absolute()), [folder / file for file in FILES]
    from huggingface_hub import hf_hub_download

    name, _, revision = source.partition("@")
    files = [Path(hf_hub_download(name, file, revision=revision or None)) for file in FILES]
    return f"{name}@{files[0].parent.name}", files  # the hub's cache has a folder for each commit
