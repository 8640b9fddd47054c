"""How far a search has come, and the bar that shows it in Python."""

import math
import sys
from collections.abc import Sequence

from tqdm import tqdm

from autostack.formatting import duration, number, shorten
from autostack.report import wording
from autostack.search.records import Checkpoint, Listener, Setup, Trial

FINISHING = "Fitting and saving the final model"


class Tally(Listener):
    """A listener that counts the trials, for those that show them."""

    targets: Sequence[str] = ()  # if there are several

    def planned(self, setups: Sequence[Setup]) -> None:
        self.targets = [setup.problem.data.target for setup in setups]

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        self.setup = setup
        self.trials = list(resumed.trials) if resumed else []

    def trial_ended(self, trial: Trial) -> None:
        self.trials.append(trial)

    def percent_done(self, elapsed: float) -> float:
        """Return how much of the time or of the trials is spent, whichever is more."""
        of_time = elapsed / (self.setup.seconds or math.inf)
        of_trials = len(self.trials) / (self.setup.trials or math.inf)
        done = min(1, max(of_time, of_trials))
        if self.targets:
            done = (self.targets.index(self.setup.problem.data.target) + done) / len(self.targets)
        return 100 * done

    def status(self, elapsed: float) -> str:
        """Describe the search so far, as in "12s of 60s, 9 trials, best rmse 2.41"."""
        setup, status = self.setup, duration(elapsed)
        if self.targets:
            status = f"{shorten(setup.problem.data.target, 20)}: {status}"
        if setup.seconds:
            status += f" of {duration(setup.seconds)}"
        status += f", {wording.effort(self.trials)}"
        if setup.trials:
            status += f" of {setup.trials}"
        leaders = [trial for trial in self.trials if trial.leads]
        if leaders:
            status += f", best {setup.problem.metric.name} {number(leaders[-1].score)}"
        return status


class ProgressBar(Tally):
    """A bar made of text, so that a notebook needs no widgets.

    If `verbose` is None, it shows only in a terminal or a notebook.
    """

    def __init__(self, verbose: bool | None) -> None:
        in_notebook = "ipykernel" in sys.modules
        if verbose is None:
            verbose = in_notebook or bool(sys.stderr and sys.stderr.isatty())
        self._bar = tqdm(
            desc="Reading the table",
            total=100,
            bar_format="{percentage:3.0f}% |{bar:20}| {desc}",
            file=sys.stdout if in_notebook else sys.stderr,  # a notebook paints stderr red
            disable=not verbose,
            leave=False,
            miniters=0,
            mininterval=0.25,
        )

    def tick(self, elapsed: float) -> None:
        self._bar.set_description_str(self.status(elapsed), refresh=False)
        self._bar.update(self.percent_done(elapsed) - self._bar.n)

    def finishing(self) -> None:
        self._bar.set_description_str(FINISHING)

    def close(self) -> None:
        """Erase the bar."""
        self._bar.close()
