"""A table made ready for a search: encoded, aligned, checked and fingerprinted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.table import limits, names, roles
from autostack.table.checks import notices
from autostack.table.checks.copies import find_copies, merge_groups
from autostack.table.checks.identifiers import is_identifier
from autostack.table.checks.leaks import find_leaks
from autostack.table.checks.summaries import find_summaries
from autostack.table.columns import Date, Number, Time
from autostack.table.columns.cells import Cells, Table
from autostack.table.encoder import ColumnSummary, TableEncoder
from autostack.table.fingerprint import fingerprint
from autostack.table.matrix import Matrix
from autostack.table.target import Target, encode_target, read_target
from autostack.validation.task import Task

_MIN_REPEATING = 8  # distinct values


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that a search knows of its table. All arrays are of the rows with a target."""

    encoder: TableEncoder
    X: Matrix
    y: np.ndarray  # positions in task.classes, or float64
    task: Task
    target: str
    weight: np.ndarray | None
    groups: np.ndarray | None  # dense codes: the user's groups, merged with copied rows
    order: np.ndarray | None  # dense ranks
    row_ids: np.ndarray  # the input's index
    notices: tuple[Notice, ...]
    fingerprint: str
    target_format: Number | Time = field(default_factory=Number)
    # The rows' positions in the input.
    kept: np.ndarray = field(default_factory=lambda: np.empty(0, int), metadata={"stored": False})
    # Codes (-1 for a gap) of the columns whose values repeat and are not in `X.values`.
    repeating: Mapping[str, np.ndarray] = field(default_factory=dict, metadata={"stored": False})

    def encode_target(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """Another table's target as `y` is encoded, and the mask of its rows that have one."""
        return encode_target(values, self.task, self.target_format)


def prepare(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    groups: Any = None,
    order: Any = None,
    weight: Any = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
) -> Dataset:
    """Understand and check a table.

    `y`, `groups`, `order` and `weight` are each a column name of X, or an array-like aligned with
    it by position. A column so named is no feature; `keep` restores a group, order or ID column.
    """
    if y is None:
        raise AutostackError("A search requires y to be passed, but the target y is None.")
    table = Table(X)
    columns = table.surveyed_columns()
    given = {"y": y, "group": groups, "order": order, "weight": weight}
    for role, values in given.items():
        roles.check_aligned(X, values, role)
    named = {
        role: _find(table, [v])[0] for role, v in given.items() if isinstance(v, str | Integral)
    }
    cells = {
        role: columns[named[role]] if role in named else roles.as_cells(values, role, table.n_rows)
        for role, values in given.items()
        if values is not None
    }
    types = dict(zip(_find(table, list(types or ())), (types or {}).values(), strict=True))
    declared = {role: types.get(name) for role, name in named.items()}
    keep = _find(table, keep)
    left_out = _left_out(named, _find(table, drop), keep)

    _check_rows(table.n_rows)
    summaries = find_summaries(dict.fromkeys([cells["y"], *columns.values()]))
    target = read_target(cells["y"].without(summaries), task, positive, declared.get("y"))
    kept = target.kept
    _check_rows(len(target.y), " with a target")
    weights = ranks = codes = None
    if weight is not None:
        weights = roles.read_weights(cells["weight"], kept, declared.get("weight"))
        if target.task.n_classes and len(np.unique(target.y[weights > 0])) < 2:
            raise AutostackError("Only one class has rows with a weight above zero.")
    if order is not None:
        ranks = roles.read_order(cells["order"], kept, declared.get("order"))
    if groups is not None:
        codes = roles.read_groups(cells["group"], kept)

    all_rows = columns
    if not kept.all():
        columns = {name: column.where(kept) for name, column in columns.items()}
    encoder, found = _fit_encoder(columns, left_out, types, keep, named=table.named)
    if not kept.all():
        encoder.tolerate({name: all_rows[name].where(~kept) for name in encoder.required_})
    if "y" in named:
        encoder.describe(ColumnSummary(named["y"], "target", target.detail, used=False))
    matrix, problems = encoder.encode([columns[name] for name in encoder.required_])
    found += notices.about_cells(encoder, columns, problems)
    found += notices.attached_to(X) + _about_rows(cells["y"].name, target, summaries)
    codes, about_repeats = _check_repeats(encoder, matrix, target, codes, ordered=order is not None)
    found += about_repeats

    return Dataset(
        encoder=encoder,
        X=matrix,
        y=target.y,
        task=target.task,
        target=cells["y"].name,
        weight=weights,
        groups=codes,
        order=ranks,
        row_ids=_row_ids(table)[kept],
        notices=tuple(found),
        fingerprint=fingerprint(
            encoder, columns, matrix, target.task, [target.y, weights, codes, ranks]
        ),
        target_format=target.form,
        kept=np.flatnonzero(kept),
        repeating=_repeating(encoder, columns),
    )


def _find(table: Table, wanted: Any) -> list[str]:
    return names.find([wanted] if isinstance(wanted, str) else map(str, wanted), table.names)


def _check_rows(count: int, which: str = "") -> None:
    if count < limits.MIN_ROWS:
        raise AutostackError(
            f"A search needs at least {limits.MIN_ROWS} rows{which}, but n_samples={count}."
        )


def _left_out(named: Mapping[str, str], drop: list[str], keep: list[str]) -> dict[str, str]:
    """The columns that are no features, each with the reason."""
    reasons = dict.fromkeys(drop, "dropped")
    for role, name in named.items():
        if role != "y" and name == named.get("y"):
            raise AutostackError(f"Column {name!r} cannot be both the target and the {role}.")
        if name not in keep or role in ("y", "weight"):
            reasons[name] = "target" if role == "y" else role
    for name in keep:
        if name in reasons:
            reason = "dropped" if reasons[name] == "dropped" else f"the {reasons[name]}"
            raise AutostackError(f"Column {name!r} is {reason}, so it cannot be kept as a feature.")
    return reasons


def _fit_encoder(
    columns: Mapping[str, Cells],
    left_out: Mapping[str, str],
    types: Mapping[str, str],
    keep: Sequence[str],
    *,
    named: bool,
) -> tuple[TableEncoder, list[Notice]]:
    """Identifiers are left out unless nothing else is there. An order's date keeps its calendar."""
    order = [name for name, reason in left_out.items() if reason == "order"]
    dropped = tuple(name for name in left_out if name not in order)
    types = {name: kind for name, kind in types.items() if name not in dropped}
    encoder = TableEncoder(types or None, dropped).fit_columns(columns, named=named)
    features = {name: kind for name, kind in encoder.kinds_.items() if name not in order}
    identifiers = [
        name
        for name, kind in features.items()
        if name not in keep and name not in types and is_identifier(kind, columns[name])
    ]
    if len(identifiers) == len(features):
        identifiers = []
    reasons = {**left_out, **dict.fromkeys(identifiers, "identifier")}
    for name in order:
        if isinstance(date := encoder.kinds_.get(name), Date):
            del reasons[name]
            encoder.kinds_[name] = replace(date, trend=False)
            encoder.describe(ColumnSummary(name, "order", "also its calendar parts", used=True))
    encoder.leave_out(reasons)
    if not encoder.required_:
        raise AutostackError("No column is left to learn from, apart from the order.")
    return encoder, [notices.about_identifier(name) for name in identifiers]


def _about_rows(name: str, target: Target, summaries: np.ndarray) -> list[Notice]:
    found = [notices.about_summaries(summaries)] if summaries.any() else []
    if missing := int(np.sum(~target.kept & ~summaries)) - target.non_values:
        found.append(notices.about_missing_target(name, missing))
    return found + target.notices


def _check_repeats(
    encoder: TableEncoder, X: Matrix, target: Target, groups: np.ndarray | None, *, ordered: bool
) -> tuple[np.ndarray | None, list[Notice]]:
    """The user's groups merged with the copies, and what to say of copies and leaks."""
    copies = find_copies(X, target.y, encoder)
    # A copy would give its twin's target away through any column.
    single = np.arange(len(X)) if copies is None else np.unique(copies.codes, return_index=True)[1]
    found = find_leaks(X, single, encoder.sources_, target.y, target.task)
    if groups is not None:
        found = [notice for notice in found if notice.kind != "repeating"]
    if copies is None or (ordered and copies.stamps):  # in time order, those are a history
        return groups, found
    merged = None
    if not ordered:
        merged = copies.codes if groups is None else merge_groups(groups, copies.codes)
    found.append(notices.about_copies(*copies, kept_together=merged is not None))
    return groups if merged is None else merged, found


def _repeating(encoder: TableEncoder, columns: Mapping[str, Cells]) -> dict[str, np.ndarray]:
    found = {}
    for summary in encoder.columns_:
        if summary.kind in ("dropped", "identifier", "text"):
            array = columns[summary.name].array
            codes = array.dictionary_encode().indices.fill_null(-1).to_numpy()
            if _MIN_REPEATING <= codes.max() + 1 <= 0.9 * len(codes):
                found[summary.name] = codes
    return found


def _row_ids(table: Table) -> np.ndarray:
    ids = table.index.to_numpy()
    if ids.dtype == object:  # which may hide pandas' own scalars
        return np.array([i if isinstance(i, str | int) else str(i) for i in ids], dtype=object)
    return ids
