"""How far a search has come, and the bar that shows it in Python."""

import sys

from tqdm import tqdm

from autostack.report import wording
from autostack.search.records import Checkpoint, Listener, Setup, Trial

FINISHING = "Fitting and saving the final model"


class Tally(Listener):
    """Counts the trials, for the listeners that show them."""

    def started(self, setup: Setup, resumed: Checkpoint | None) -> None:
        self.setup = setup
        self.trials = list(resumed.trials) if resumed else []

    def trial_ended(self, trial: Trial) -> None:
        self.trials.append(trial)

    def percent_done(self, elapsed: float) -> float:
        spent = (elapsed, self.setup.seconds), (len(self.trials), self.setup.trials)
        return 100 * min(1, max(used / limit if limit else 0 for used, limit in spent))

    def status(self, elapsed: float) -> str:
        setup, count = self.setup, len(self.trials)
        limit = f" of {wording.duration(setup.seconds)}" if setup.seconds else ""
        status = f"{wording.duration(elapsed)}{limit}, "
        status += (
            f"{count} of {setup.trials} trials" if setup.trials else wording.count(count, "trial")
        )
        if failed := wording.failures(self.trials):
            status += f" ({failed} failed)"
        if leader := next((trial for trial in reversed(self.trials) if trial.leads), None):
            status += f", best {setup.problem.metric.name} {wording.number(leader.score)}"
        return status


class ProgressBar(Tally):
    """A line of text, so that a notebook needs no widgets. None shows it where someone looks."""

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
        self._bar.close()
