"""Finding columns by name, forgiving letter case and spacing where only one column fits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from autostack.errors import AutostackError, did_you_mean
from autostack.formatting import listed, shorten

_INVISIBLE = re.compile("[\0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}]")
# The place between a digit and a superscript or a fraction, which NFKC would run together.
_RAISED = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")


def tidy(text: str) -> str:
    """Return one form for text that looks alike, whatever its spaces, letter widths and accents."""
    if not text.isascii() or "\0" in text:
        text = _FRACTION.sub(" ", _RAISED.sub("^", text))  # or 10³ would become 103
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.split())


def fold(name: str) -> str:
    """Return the form in which names are compared: tidy, and in lower case."""
    return tidy(name).casefold()


def shown(texts: Iterable[str], limit: int = 5) -> str:
    """Quote the first few of some names or cells, shortened to fit a message of one line."""
    return listed((repr(shorten(text, 60)) for text in texts), limit)


def check_distinct(names: Sequence[str]) -> None:
    """Refuse a header in which two columns have one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise AutostackError(f"More than one column is named {shown(repeated)}. Rename one.")


def match(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to its column among `names`, and leave out those that have none.

    An exact match comes first. Failing that, letter case and spacing are forgiven, unless two
    wanted names would share a column. A name that fits two columns is refused.
    """
    wanted, present = list(wanted), set(names)
    found = {name: name for name in wanted if name in present}
    inexact = {name: fold(name) for name in wanted if name not in present}
    if not inexact:
        return found
    alike, claims = defaultdict(list), Counter(inexact.values())
    for name in names:
        if name not in found:
            alike[fold(name)].append(name)
    for name, folded in inexact.items():
        fits = alike[folded]
        if len(fits) > 1:
            raise AutostackError(f"{name!r} could be any of the columns {shown(fits)}.")
        if fits and claims[folded] == 1:
            found[name] = fits[0]
    return found


def find(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the column that each wanted name stands for, as in `match`, or refuse absent ones."""
    wanted = list(wanted)
    found = match(wanted, names)
    if missing := [name for name in wanted if name not in found]:
        taken = set(found.values())
        others = [name for name in names if name not in taken]
        hint = did_you_mean(missing[0], others)
        if not others or (found and not hint.endswith("?")):  # a list of columns would not help
            hint = ""
        raise AutostackError(f"The table has no column {shown(missing, 10)}. {hint}".strip())
    return [found[name] for name in wanted]
