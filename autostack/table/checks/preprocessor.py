"""Try a fitted preprocessor on sample rows, and refuse one that the model could not rely on."""

import warnings

import numpy as np

from autostack.errors import AutostackError
from autostack.table.columns import Boolean, Quantity
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.table.preprocessor import TRIAL_ROWS, Step

LONE_ROWS = 30  # that it is given one at a time, to see whether it depends on the batch
SWEPT_ROWS = 200  # in which a monotone column is moved, to see what moves with it


def check_step(encoder: TableEncoder, raw: Matrix, made: Matrix) -> None:
    """Refuse a step that would not serve as it trained, or that breaks a monotone column's promise.

    `made` is what the encoder has made of `raw` in training.
    """
    assert encoder.step_ is not None
    with warnings.catch_warnings(action="ignore"):
        _check_rows_stand_alone(encoder, encoder.step_, raw, made)
        if made.directions:
            _check_monotone(encoder, encoder.step_, raw)


def _check_rows_stand_alone(encoder: TableEncoder, step: Step, raw: Matrix, made: Matrix) -> None:
    """Refuse a step that gives a row other values alone, or in another batch, than in training.

    Filling by the mean shows only in a row with a missing value, and clipping only in an extreme
    one, so such rows are among those tried.
    """
    random = np.random.default_rng(0)
    batch = random.permutation(len(raw))[: min(TRIAL_ROWS, len(raw) // 2)]
    missing = np.isnan(raw.values)
    incomplete = missing.argmax(axis=0)[missing.any(axis=0)]
    filled = np.nan_to_num(raw.values[batch])
    extreme = batch[np.concatenate([filled.argmin(axis=0), filled.argmax(axis=0)])]
    lone = list(dict.fromkeys([*batch[:3], *incomplete, *extreme]))[:LONE_ROWS]
    cure = "Compute each row from its own cells, or learn what it needs in a transformer's fit."
    for rows in [batch, *([row] for row in lone)]:
        try:
            again = encoder.transform(raw[rows])
        except AutostackError as error:
            raise AutostackError(
                f"{error} It was given fewer rows than in training. {cure}"
            ) from error
        changed = _changed_columns(encoder, made[rows], again)
        if changed:
            raise step.error(
                f"gives a row another {changed[0]!r} when other rows come with it. {cure}"
            )


def _check_monotone(encoder: TableEncoder, step: Step, raw: Matrix) -> None:
    """Sweep each monotone raw column, and refuse a made column that could undo its direction.

    The members keep their promise in the made columns. So it holds in a raw one if every made
    column that moves with it is monotone too, and moves the prediction the same way.
    """
    assert encoder.monotonic is not None
    reader, rows = step.reader_, raw[np.random.default_rng(0).permutation(len(raw))[:SWEPT_ROWS]]
    for name in encoder.monotonic:
        if not isinstance(reader.kinds_.get(name), Quantity | Boolean):
            continue  # the step makes this number, and the promise is about what it makes
        column = reader.sources_.index(name)
        grid = _sweep(raw.values[:, column])
        swept = rows[np.tile(np.arange(len(rows)), len(grid))]
        swept.values[:, column] = np.repeat(grid, len(rows))
        made = encoder.transform(swept)
        before, after = made[: -len(rows)], made[len(rows) :]
        towards = encoder.monotonic[name] * np.array(made.directions)
        for moved in _changed_columns(encoder, before, after):
            if moved not in encoder.monotonic:
                raise step.error(
                    f"makes {moved!r} from the monotone column {name!r}, which could undo its "
                    f"direction. Name {moved!r} as increasing or decreasing too, or drop it."
                )
            at = encoder.sources_.index(moved)
            low, high = before.values[:, at], after.values[:, at]
            undone = (towards[at] * (high - low) < 0) | (np.isnan(low) != np.isnan(high))
            if undone.any():
                start, end = grid[undone.argmax() // len(rows) :][:2]
                raise step.error(
                    f"moves {moved!r} against its direction, or makes it missing, as the monotone "
                    f"column {name!r} rises from {start:g} to {end:g}. Keep it to one way, as "
                    "with .clip(lower=1) on a divisor or inside a logarithm."
                )


def _sweep(values: np.ndarray) -> np.ndarray:
    """Return rising values that cover a column's range, zero, and far beyond on either side."""
    inside = np.nanquantile(values, np.linspace(0, 1, 50))
    outside = np.outer([-1, 1], np.abs(inside).max() * np.array([1e-3, 0.5, 1, 2, 10, 1e3]))
    return np.unique([*inside, 0, *outside.ravel()])


def _changed_columns(encoder: TableEncoder, before: Matrix, after: Matrix) -> list[str]:
    """Name the columns that differ, by more than rounding, between two matrices of one shape."""
    size = np.nan_to_num(np.abs(before.values)).max(axis=0)
    same = np.isclose(after.values, before.values, 1e-5, 1e-6 * size, equal_nan=True).all(axis=0)
    changed = [encoder.sources_[column] for column in np.flatnonzero(~same)]
    if before.words is not None:
        width = before.words.shape[1] // len(encoder.word_sources_)
        blocks = np.unique((before.words != after.words).indices // width)
        changed += [encoder.word_sources_[block] for block in blocks]
    return list(dict.fromkeys(changed))
