"""What we tell users: errors that stop the work, and notices that do not."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

# An alarm says that the score may be false, and a caution bears on how it should be read.
# Both are repeated beside the score, and are warnings in Python. Any other kind is a note.
_ALARMS = {"leak"}
_CAUTIONS = {
    "cut",
    "failed_trials",
    "identifier",
    "late",
    "latency",
    "left_out_rows",
    "missing_target",
    "naive_forecast",
    "parted_copies",
    "rare_class",
    "repeating",
    "size",
    "threshold",
    "time_order",
}


class AutostackError(ValueError):
    """A problem that the user can mend. The message names the cause, in one line."""


@dataclass(frozen=True)
class Notice:
    """Something the user should know about their data or their search."""

    kind: str
    message: str
    column: str | None = None

    @property
    def severity(self) -> Literal["note", "caution", "alarm"]:
        if self.kind in _ALARMS:
            return "alarm"
        return "caution" if self.kind in _CAUTIONS else "note"


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """The end of an "unknown name" message: the nearest valid name, or else the first few."""
    by_folded = {str(option).casefold(): str(option) for option in known}
    if nearest := get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    shown = ", ".join(repr(option) for option in list(by_folded.values())[:12])
    return f"Choose from {shown}{', ...' if len(by_folded) > 12 else '.'}"
