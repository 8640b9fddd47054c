"""Finding columns by name, forgiving letter case and spacing where only one column fits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from autostack.errors import AutostackError, did_you_mean

_INVISIBLE = re.compile("[\0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}]")
_RAISED = re.compile("(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")


def tidy(text: str) -> str:
    """One form for text that looks alike: no odd spaces, full-width letters or split accents."""
    if not text.isascii() or "\0" in text:
        text = _FRACTION.sub(" ", _RAISED.sub("^", text))  # or 10³ would become 103
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.split())


def fold(name: str) -> str:
    return tidy(name).casefold()


def shown(texts: Iterable[str], limit: int = 5) -> str:
    """The first few of some names or cells, quoted and shortened to fit a one-line message."""
    texts = list(texts)
    listed = ", ".join(repr(t if len(t) <= 60 else t[:57] + "...") for t in texts[:limit])
    return listed + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise AutostackError(f"More than one column is named {shown(repeated)}. Rename one.")


def match(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """The column of `names` that each wanted name stands for. Absent ones are left out."""
    wanted, present = list(wanted), set(names)
    found = {name: name for name in wanted if name in present}
    if len(found) == len(wanted):
        return found
    alike, claims = defaultdict(list), Counter(fold(name) for name in set(wanted) - present)
    for name in names:
        if name not in found:
            alike[fold(name)].append(name)
    for name in wanted:
        fits = [] if name in found else alike[fold(name)]
        if len(fits) > 1:
            raise AutostackError(f"{name!r} could be any of the columns {shown(fits)}.")
        if fits and claims[fold(name)] == 1:
            found[name] = fits[0]
    return found


def find(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """Like `match`, in the order asked for, but an absent column is an error."""
    wanted = list(wanted)
    found = match(wanted, names)
    if missing := [name for name in wanted if name not in found]:
        taken = set(found.values())
        others = [name for name in names if name not in taken]
        hint = f" {did_you_mean(missing[0], others)}" if others else ""
        if found and not hint.endswith("?"):  # a list of the other columns would not help
            hint = ""
        raise AutostackError(f"The table has no column {shown(missing, 10)}.{hint}")
    return [found[name] for name in wanted]
