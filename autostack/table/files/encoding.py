"""From bytes to text."""

import codecs
import re
from os import PathLike
from pathlib import Path

import chardet

from autostack.errors import AutostackError

UTF_8 = "utf-8-sig"  # with or without a byte order mark

# Only one code page for Latin letters: a few accents cannot tell such code pages apart.
_GUESSED = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"),
)


def encoding_of(sample: bytes, path: str | PathLike[str], encoding: str | None = None) -> str:
    """Python's name for the encoding of a file with these bytes. `encoding` overrules the guess."""
    if b"\0" not in sample:  # digits and repeats would drown the few letters that tell
        sample = b" ".join(dict.fromkeys(re.findall(rb"[@-\xff]+", sample)))
    name = encoding or chardet.detect(sample, include_encodings=_GUESSED)["encoding"]
    if name is None:
        raise AutostackError(f"{path} is not text.")
    try:
        "a".encode(name)
    except LookupError:
        raise AutostackError(f"Unknown encoding {name!r}. Give one such as cp1250.") from None
    name = codecs.lookup(name).name
    return UTF_8 if name == "utf-8" else name


def read_text(path: str | PathLike[str], encoding: str | None = None) -> str:
    """The text of a small file."""
    data = Path(path).read_bytes()
    return data.decode(encoding_of(data, path, encoding))
