"""What members and meta-learners are trained to minimise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objective:
    """It follows from the metric, and is all that a fit knows about the task."""

    n_classes: int = 0  # 0 for regression

    @property
    def width(self) -> int:
        """How many columns a prediction has."""
        return self.n_classes or 1
