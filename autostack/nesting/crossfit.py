"""A member's nested predictions: one fit per split, then one view per outer fold.

Plain 5x5 nested stacking fits every member 30 times in each trial. Here the inner folds are the
other outer folds, so the fit that leaves out folds *i* and *j* serves *i* with *j* as an inner
fold, and the other way round. Five folds then need ten fits, once for each member.

The rule that everything here keeps: nothing behind the view of an outer fold has read that
fold's labels. A pair fit watches both of its held-out folds, but keeps a separate curve for
each, and an outer fold's stopping round is chosen from the curves of its inner folds alone.

Stopping each fit on its own inner fold would flatter the inner predictions. In time order the plan
is a forward chain instead: the fit on the folds before *k* predicts *k*, after finding its round on
the latest fifth of its training rows.
"""

import hashlib
import math
from collections import deque
from dataclasses import dataclass, replace
from functools import partial

import cloudpickle
import numpy as np

from autostack.clock import Clock
from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.learners.pretrained import PRETRAINED
from autostack.model.fit import Fit
from autostack.nesting.candidate import Member
from autostack.nesting.library import NestedMember
from autostack.nesting.planning import FEWEST_TRAINING_ROWS
from autostack.nesting.problem import Problem
from autostack.validation.folds import assign_folds
from autostack.validation.metrics import mean_of_defined
from autostack.validation.rows import Rows

STAGE_GROWTH = 1.25  # each stage has this many times the rounds of the last
PATIENCE = 2  # stages without a gain before a curve freezes
MIN_GAIN = 1.5e-3  # a smaller relative gain is not worth a stage
LEAST_WORK = 0.4  # the part of its allowance for which a fit must have had a core
FIRST_STAGE_GRACE = 3  # allowances that a fit may take to reach its first stage
MAX_ROUNDS_RATIO = 2  # of a view's rounds to those of its fit that was cut soonest
MAX_SHARED_BYTES = 2**28  # of text that a worker keeps ready for further members
MAX_CURVE_CELLS = 2_000_000  # on a large table, a curve keeps only its last stages


@dataclass(frozen=True)
class Stage:
    """A fit after some number of rounds."""

    rounds: int
    loss: float  # on the fold that its curve watches
    predicted: np.ndarray  # for all of the split's held-out rows
    seconds: float  # spent on training so far, which is all that a refit does
    cut: bool = False  # whether time ran out here, while its curve was still falling


@dataclass(frozen=True)
class SplitFit:
    """What a worker returns for one split."""

    split: tuple[int, ...]
    curves: dict[int, list[Stage]]  # by the fold that each watches
    seconds: float
    latency_ms: float
    batch_ms: float
    pickled: bytes | None  # the fit itself, for the plan's first split only


class Allowance:
    """How long a staged fit may train, from now.

    A fit that was paused or starved of a core is let run late, or its member's fits would be
    trained too unequally for their score to describe any model.
    """

    def __init__(self, clock: Clock, seconds: float | None) -> None:
        self.clock, self.seconds = clock, math.inf if seconds is None else seconds
        self._began, self._worked = clock.now(), clock.worked()

    def elapsed(self) -> float:
        return self.clock.now() - self._began

    def is_spent(self, part: float = 1.0) -> bool:
        """Tell whether that part of the time has passed, with a core for enough of it."""
        seconds = part * self.seconds
        late = self.elapsed() > seconds
        return late and self.clock.worked() - self._worked > LEAST_WORK * seconds


def fit_split(
    problem: Problem,
    member: Member,
    split: tuple[int, ...],
    seconds: float | None = None,
    clock: Clock = Clock(),
) -> SplitFit:
    """Fit a member without the split's folds. A staged learner ends after about `seconds`."""
    plan, allowance = problem.plan, Allowance(clock, seconds)
    training, held = plan.training_rows(split), _held_rows(problem, split)
    if plan.ordered:
        rounds = _forward_rounds(problem, member, training, allowance)
        restarted, fit = clock.now(), _start(problem, member, training)
        fit.advance(rounds)
        trained = clock.now() - restarted
        stage = _stage(problem, fit, fit.predict(problem.data.X[held]), held, slice(None), trained)
        curves = {split[0]: [stage]}
    else:
        fit = _start(problem, member, training, split)
        watched = {fold: plan.fold[held] == fold for fold in split}
        curves = _trace(problem, fit, held, watched, allowance)
    # Training ran past the best round, which a served model will not.
    served = 1.0
    if fit.rounds:
        served = max(_best(curve).rounds for curve in curves.values()) / fit.rounds
    latency_ms, batch_ms = (served * ms for ms in _time_prediction(problem, fit, held, clock))
    pickled = cloudpickle.dumps(fit.finish()) if split == plan.splits[0] else None
    return SplitFit(split, curves, allowance.elapsed(), latency_ms, batch_ms, pickled)


def assemble(problem: Problem, member: Member, fits: list[SplitFit]) -> NestedMember:
    """Turn all of a member's split fits into its entry in the library."""
    plan, width = problem.plan, problem.objective.width
    fits = sorted(fits, key=lambda fit: fit.split)
    shape = 1 if plan.ordered else plan.n_folds, len(plan.fold), width
    views = np.full(shape, np.nan, _precision(problem))
    if plan.ordered:
        for fit in fits:
            views[0, plan.rows(fit.split[0])] = fit.curves[fit.split[0]][0].predicted
        # The last fit is the most like a refit, and has about twice the usual training rows.
        chosen = [replace(s, seconds=s.seconds / 2) for s in fits[-1].curves[plan.n_folds - 1]]
    else:
        chosen = [s for o in plan.outer_folds for s in _fill_view(problem, fits, o, views[o])]

    score, loss, inner_losses = _own_scores(problem, views)
    return NestedMember(
        member,
        views,
        score=score,
        loss=loss,
        inner_losses=inner_losses,
        rounds=round(float(np.mean([stage.rounds for stage in chosen]))) or None,
        seconds=sum(fit.seconds for fit in fits),
        refit_seconds=float(np.median([stage.seconds for stage in chosen])),
        latency_ms=float(np.median([fit.latency_ms for fit in fits])),
        batch_ms=float(np.median([fit.batch_ms for fit in fits])),
        bytes=max(len(fit.pickled or b"") for fit in fits),
    )


def watched_losses(fit: SplitFit) -> dict[int, float]:
    """Return the best loss that a fit reached on each fold that it left out."""
    return {fold: _best(curve).loss for fold, curve in fit.curves.items()}


def shared_rows(problem: Problem, rows: np.ndarray) -> Rows:
    """Return `problem.rows(rows)`, reusing the matrix of an earlier call if the rows have text.

    Word counts are cached on the matrix, so a worker's members then compute them only once.
    """
    own = problem.rows(rows)
    if own.X.words is None:
        return own
    kept = problem.data.X.cache.setdefault("shared rows", {})
    key = hashlib.sha256(rows.tobytes()).digest()
    # Counts and their weights take 8 bytes a term each.
    needed = sum(16 * X.words.nnz + X.values.nbytes for X in [own.X, *kept.values()])
    if needed <= MAX_SHARED_BYTES:
        kept.setdefault(key, own.X)
    return replace(own, X=kept.get(key, own.X))


def _precision(problem: Problem) -> type[np.floating]:
    """Choose the type of stored predictions. A target such as a timestamp needs all digits."""
    return np.float32 if problem.task.n_classes else np.float64


def _held_rows(problem: Problem, split: tuple[int, ...]) -> np.ndarray:
    return np.flatnonzero(np.isin(problem.plan.fold, split))


def _start(problem: Problem, member: Member, rows: np.ndarray, split: tuple[int, ...] = ()) -> Fit:
    training = shared_rows(problem, rows)
    # Each split has its own seed, so that an outer prediction averages over seeds too.
    seed = (problem.seed + sum(2**fold for fold in split)) % 2**31
    return Fit(member.learner, member.params, member.recipe, problem.objective, seed, training)


def _stage_rounds(fit: Fit) -> set[int]:
    """List the round counts at which a fit is scored, if it trains in rounds."""
    if not isinstance(fit.learner, StagedLearner):
        return set()
    stages, rounds = {fit.learner.max_rounds}, fit.learner.first_rounds
    while rounds < fit.learner.max_rounds:
        stages.add(rounds)
        rounds = max(rounds + 2, round(rounds * STAGE_GROWTH))
    return stages


def _trace(
    problem: Problem,
    fit: Fit,
    held: np.ndarray,
    watched: dict[int, np.ndarray],
    allowance: Allowance,
    part: float = 1.0,
) -> dict[int, list[Stage]]:
    """Train in stages, and record a learning curve for each watched fold.

    A curve freezes after `PATIENCE` stages without a gain, and training ends once all have frozen
    or `part` of the allowance is spent. So no fold's labels can shorten another fold's curve.
    """
    current = fit.follow(problem.data.X[held])
    length = max(PATIENCE + 1, MAX_CURVE_CELLS // (len(held) * (problem.objective.width)))
    curves: dict[int, deque[Stage]] = {fold: deque(maxlen=length) for fold in watched}
    record, stale = dict.fromkeys(watched, np.inf), dict.fromkeys(watched, 0)
    stages, scoring_seconds = _stage_rounds(fit), 0.0

    def falling() -> list[int]:
        return [fold for fold in watched if stale[fold] < PATIENCE]

    def score_stage() -> None:
        nonlocal scoring_seconds
        began = allowance.elapsed()
        predicted = current().astype(_precision(problem))
        for fold in falling():
            stage = _stage(problem, fit, predicted, held, watched[fold], began - scoring_seconds)
            curves[fold].append(stage)
            if stage.loss < record[fold]:
                fit.mark()
            stale[fold] += 1
            if stage.loss < record[fold] * (1 - MIN_GAIN):
                stale[fold] = 0
            record[fold] = min(record[fold], stage.loss)
        scoring_seconds += allowance.elapsed() - began

    def is_done() -> bool:
        is_late = allowance.is_spent(part if any(curves.values()) else FIRST_STAGE_GRACE * part)
        if fit.rounds not in stages and not is_late:
            return False
        score_stage()
        if allowance.is_spent(part):
            for fold in falling():
                curves[fold][-1] = replace(curves[fold][-1], cut=True)
            return True
        return not falling()

    if stages:
        fit.advance(max(stages), is_done)
    else:
        score_stage()
    return {fold: list(curve) for fold, curve in curves.items()}


def _stage(
    problem: Problem,
    fit: Fit,
    predicted: np.ndarray,
    held: np.ndarray,
    watched: np.ndarray | slice,
    seconds: float,
) -> Stage:
    if not np.isfinite(predicted).all():
        raise ValueError("its predictions are not finite")
    loss = problem.score(held[watched], predicted[watched], metric=problem.loss)
    # A fold whose rows all weigh nothing has no loss, and no say.
    return Stage(fit.rounds, float(np.nan_to_num(loss)), predicted, seconds)


def _best(curve: list[Stage]) -> Stage:
    return min(curve, key=lambda stage: stage.loss)


def _forward_rounds(
    problem: Problem, member: Member, rows: np.ndarray, allowance: Allowance
) -> int:
    """Find the round at which a staged learner should stop, on the latest fifth of its rows."""
    learner = get_learner(member.learner)
    if not issubclass(learner, StagedLearner):
        return 0
    training = problem.rows(rows)
    block = assign_folds(len(rows), 5, groups=training.groups, order=training.order)
    tail = rows[block == block.max()]
    head = rows[~problem.data.too_late_for(tail)[rows]]
    if len(head) < FEWEST_TRAINING_ROWS:  # as when the rows are all from one moment
        return 5 * learner.first_rounds
    fit, watched = _start(problem, member, head), {0: np.ones(len(tail), bool)}
    curves = _trace(problem, fit, tail, watched, allowance, part=0.5)
    return _best(curves[0]).rounds or learner.first_rounds


def _fill_view(problem: Problem, fits: list[SplitFit], outer: int, view: np.ndarray) -> list[Stage]:
    """Choose one round from the summed inner curves, and write the predictions at that round.

    Stopping each fit on its own inner fold would flatter the inner predictions, and the
    meta-learner would trust staged learners too much.
    """
    curves = {
        fit.split: fit.curves[inner]
        for fit in fits
        for inner in fit.split
        if outer in fit.split and inner != outer
    }

    def stages_at(rounds: int) -> list[Stage]:
        return [min(curve, key=lambda s: abs(s.rounds - rounds)) for curve in curves.values()]

    grid = sorted({stage.rounds for curve in curves.values() for stage in curve})
    # Far past a fit that was cut short, a view would mix trained fits with barely trained ones.
    reached = min(
        (curve[-1].rounds for curve in curves.values() if curve[-1].cut), default=math.inf
    )
    grid = [rounds for rounds in grid if rounds <= MAX_ROUNDS_RATIO * reached]
    stages = min(map(stages_at, grid), key=lambda stages: sum(stage.loss for stage in stages))
    own = []
    for split, stage in zip(curves, stages, strict=True):
        held = _held_rows(problem, split)
        view[held] = stage.predicted
        own.append(stage.predicted[problem.plan.fold[held] == outer])
    view[problem.plan.rows(outer)] = np.mean(own, axis=0)
    return stages


def _own_scores(problem: Problem, views: np.ndarray) -> tuple[float, float, list[float]]:
    """Compute a member's nested score and loss, and its loss on each outer fold's inner rows."""
    plan, smooth = problem.plan, problem.loss
    scores, losses, inner_losses = [], [], []
    for outer in plan.outer_folds:
        view, rows, inner = views[outer % len(views)], plan.rows(outer), plan.inner_rows(outer)
        scores.append(problem.score(rows, view[rows], problem.threshold(inner, view[inner])))
        losses.append(problem.score(rows, view[rows], metric=smooth))
        inner_losses.append(problem.score(inner, view[inner], metric=smooth))
    return mean_of_defined(scores), mean_of_defined(losses), inner_losses


def _time_prediction(
    problem: Problem, fit: Fit, held: np.ndarray, clock: Clock
) -> tuple[float, float]:
    """Measure the milliseconds that a fit takes to predict one row, and 1,000."""
    n_rows = 10 if fit.name in PRETRAINED else 100  # for which 100 could be a fifth of the fit
    batch, row = problem.data.X[held[:n_rows]], problem.data.X[held[:1]]
    whole, one = (clock.milliseconds(partial(fit.predict, X)) for X in (batch, row))
    return one, one + max(whole - one, 0) * 1_000 / len(batch)
