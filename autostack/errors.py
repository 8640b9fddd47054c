"""What autostack tells its users: errors that stop the work, and notices that do not.

Stored models find these classes by this module's path, so the module must not move.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from autostack.formatting import listed

# The kinds of notice that are more than a note: see `Notice.severity`.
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
    "preprocessor",
    "rare_class",
    "repeating",
    "size",
    "threshold",
    "time_order",
}


class AutostackError(ValueError):
    """A problem that the user can mend. The message names the cause, in one line.

    It is a `ValueError`, as scikit-learn's errors for bad input are.

    Examples
    --------
    >>> from autostack import AutoStackClassifier
    >>> AutoStackClassifier(folds=2).fit([[0], [1]], [0, 1])
    Traceback (most recent call last):
    autostack.errors.AutostackError: folds must be a whole number from 3 to 20, not 2.
    """


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about their table or their search.

    Attributes
    ----------
    kind : str
        A name for programs to test, such as "leak" or "rare_class".
    message : str
        What was found, in whole sentences.
    column : str or None
        The column that the notice is about, if there is one.

    Examples
    --------
    >>> Notice("leak", "Column 'refund' alone predicts the target.", "refund").severity
    'alarm'
    """

    kind: str
    message: str
    column: str | None = None

    @property
    def severity(self) -> Literal["note", "caution", "alarm"]:
        """Return how much the notice matters.

        An alarm says that the score may be false, and a caution bears on how it should be read.
        The estimators raise both as warnings. Any other notice is a note.
        """
        if self.kind in _ALARMS:
            return "alarm"
        return "caution" if self.kind in _CAUTIONS else "note"


@contextmanager
def about_target(target: str) -> Iterator[None]:
    """Say which of several targets an error is about, unless its message does."""
    try:
        yield
    except AutostackError as error:
        if repr(target) not in str(error):
            error.args = (f"For the target {target!r}: {error}",)
        raise


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """Suggest the known name that is nearest to an unknown one, or else list the first few.

    >>> did_you_mean("tirals", ["time", "trials"]), did_you_mean("x", ["time", "trials"])
    ("Did you mean 'trials'?", "Choose from 'time', 'trials'.")
    """
    by_folded = {str(option).casefold(): str(option) for option in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listed(map(repr, by_folded.values()), 12)}."
