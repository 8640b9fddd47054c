"""Make a table ready for a search: encode it, align its columns and check it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from autostack import formatting
from autostack.errors import AutostackError, Notice
from autostack.table import limits, names, own_folds, roles
from autostack.table.checks.independence import check_independence
from autostack.table.checks.preprocessor import check_step
from autostack.table.checks.totals import describe_total
from autostack.table.columns import Category, Number, Quantity, Time
from autostack.table.columns.cells import Cells, Table
from autostack.table.encoder import CellWarning, ColumnSummary, InfiniteValueWarning, TableEncoder
from autostack.table.files import FileTable
from autostack.table.fingerprint import fingerprint
from autostack.table.identifiers import is_identifier
from autostack.table.labels import case_twins
from autostack.table.matrix import Matrix
from autostack.table.preprocessor import load_preprocessor, preprocess
from autostack.table.target import TargetType, encode_target, read_target
from autostack.validation.fold_options import Gap
from autostack.validation.folds import is_panel
from autostack.validation.task import Task

_MIN_REPEATING = 8  # distinct values; fewer could not be dealt into folds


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
    target_type: str | None = None  # as the user declared it
    raw: Matrix | None = None  # the columns before the user's preprocessor, if there is one
    fold: np.ndarray | None = None  # the user's own, from 0; in time order, the earliest is first
    gap: Gap | None = None
    gap_starts: np.ndarray | None = None  # by rank: the first rank in the gap before it
    # The rows' positions in the input.
    kept: np.ndarray = field(default_factory=lambda: np.empty(0, int), metadata={"stored": False})
    # Codes (-1 if missing) of the columns whose values repeat and are not in `X.values`.
    repeating: Mapping[str, np.ndarray] = field(default_factory=dict, metadata={"stored": False})

    @property
    def as_read(self) -> Matrix:
        """Return the user's raw columns, as `encoder.reader` encodes them."""
        return self.X if self.raw is None else self.raw

    def encode_target(self, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """Encode another table's target as `y` is, and return the mask of rows that have one."""
        return encode_target(values, self.task, self.target_format)

    def too_late_for(self, predicted: np.ndarray) -> np.ndarray:
        """Mask the rows that may not train for these: the rows of their gap, and any later ones."""
        assert self.order is not None
        first = self.order[predicted].min()
        return self.order >= (first if self.gap_starts is None else self.gap_starts[first])


def prepare(
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    positive: Any = None,
    groups: Any = None,
    order: Any = None,
    weight: Any = None,
    cv: Any = None,
    gap: Gap | None = None,
    seed: int = 0,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    keep_totals: bool = False,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    preprocessor: Any = None,
    reversible: bool = False,
    prefer_regression: bool = False,
    encodings: dict[Any, Any] | None = None,
) -> Dataset:
    """Read a table's columns and target as a search does, and check them.

    Only the rows with no target are left out, and a notice counts them. Whatever else is in doubt
    is kept as written, or refused with the option that settles it. That goes for a row that is the
    sum of other rows, for a repeated -999 or 9999 far outside a regression's range, and for labels
    that differ only in letter case. Nothing is learned from the labels or from the columns'
    distributions.

    The classes are the user's own labels, in their own type. From a text file or a sheet they are
    integers, booleans or text.

    Parameters
    ----------
    X : pandas or Polars frame, array or sparse matrix
        The table. `read_table` makes one from a file.
    y : column name or array-like
        The target. An array is aligned with `X` by position, so a Series that has the index of
        `X` in another order is refused.
    task : {"classification", "regression"}, optional
        By default, labels and two values are classes, as are up to 10 whole numbers with two rows
        each on average, or up to 20 with ten. Other numbers, and times in hours, are a regression.
    positive : label, optional
        The positive one of two classes. By default it is 1, true or yes, and else the rarer.
    groups, order, weight : column name or array-like, optional
        The rows that stay in one fold, the rows' order in time, and their weights. No row with a
        target may lack a value. A date or a number that orders the rows is a feature too, so that
        members can follow its trend. So is the group of a panel, whose groups run through the
        whole time line and will come again. Any other such column is no feature.
    cv : column name, array-like, splitter or iterable of splits, optional
        The user's own folds. Their column is no feature.
    gap : str or float, optional
        The stretch of the order before each fold that does not train for it, such as "7d".
    seed : int, default=0
        The seed of a splitter that shuffles, and of a preprocessor, if they have none of their own.
    drop : sequence of str
        Columns to leave out of the features, also if they are the order or the group.
    keep : sequence of str
        Columns to use as features though they look like identifiers, or are the group.
    types : mapping of column name to str, optional
        Column types, as for `TableEncoder`. The target may also be "number:missing:-999,99", which
        leaves out the rows with those numbers, or "category:join", which joins labels that differ
        only in letter case. A plain "number" or "category" keeps them all as written. A target
        that is given as an array is called "y" here, or "target" if `X` has a column "y".
    keep_totals : bool, default=False
        Whether to train on a row that is the sum of other rows. Otherwise it is refused.
    increasing, decreasing : sequence of str
        Columns of numbers or booleans with which the prediction may only rise, or only fall. Of
        two classes, that is the positive one's probability. They are never taken for identifiers.
    preprocessor : callable, transformer or "MODULE:NAME", optional
        A step from a frame to a frame, as for the estimators. It is given the table without the
        target, the weights and `drop`. The other options may also name the columns that it makes.
    reversible : bool, default=False
        Whether a learner will ask for the named columns, as for `TableEncoder`.
    prefer_regression : bool, default=False
        Whether, without `task`, even a few whole numbers pose a regression. A search sets this
        for quantiles, and for a metric that is only for numbers.
    encodings : dict, optional
        A cache for calls that differ only in the target, which then encode the features once.

    Returns
    -------
    Dataset
        Its `task` gives the reason for the task, its `encoder.columns_` say how each column was
        read, and its `notices` say what the checks found.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [1.5, 2.5, 4.0] * 4, "price": [10.5, 20.5, -999] * 4})
    >>> data = prepare(table, "price", types={"price": "number"})
    >>> data.task.kind, len(data.y)
    ('regression', 12)
    """
    if y is None:
        raise AutostackError("A search requires y to be passed, but the target y is None.")
    table = Table(X)
    columns = raw_columns = table.surveyed_columns()
    made = None
    if preprocessor is not None:
        steering = _roles_in(table, group=groups, order=order)
        folds = {name: "fold" for name in _roles_in(table, fold=cv) if name not in steering}
        dropped = dict.fromkeys(_present(table, drop), "dropped")
        made = preprocess(
            load_preprocessor(preprocessor, seed),
            raw_columns,
            named=table.named,
            hidden=dropped | folds | _roles_in(table, weight=weight, target=y),
            roles=steering,
            keep=_present(table, keep),
            monotone=_present(table, [*increasing, *decreasing]),
            types={str(name): kind for name, kind in (types or {}).items()},
            reversible=reversible,
        )
        columns, types = raw_columns | made.columns, made.types
    set_aside = {} if made is None else made.set_aside
    header = list(columns)
    named: dict[str, str] = {}
    cells: dict[str, Cells] = {}
    if gap is not None and order is None:
        raise AutostackError("A gap needs rows in time order: add --order-by (in Python, order=).")
    labels = cv if own_folds.are_labels(cv) else None
    given = {"y": y, "fold": labels, "group": groups, "order": order, "weight": weight}
    for role, values in given.items():
        if isinstance(values, str | Integral):
            (named[role],) = _find(header, [values])
            cells[role] = raw_columns.get(named[role], columns[named[role]])
        elif values is not None:
            roles.check_aligned(X, values, role)
            cells[role] = roles.as_cells(values, role, table.n_rows)
    types, key, target_type = _split_types(types or {}, header, cells["y"].name, "y" in named)
    keep = _find(header, keep)
    left_out = set_aside | _left_out(named, _find(header, drop), keep)

    _check_rows(table.n_rows)
    declared = TargetType.parse(cells["y"].name, key, target_type)
    target = read_target(cells["y"], declared, task, positive, prefer_regression=prefer_regression)
    kept = target.kept
    _check_rows(len(target.y), " with a target")
    if not keep_totals:
        refuse_totals([cells["y"], *raw_columns.values()], kept)

    weights = ranks = gap_starts = codes = fold = None
    if weight is not None:
        weights = roles.read_weights(cells["weight"], kept, types.get(named.get("weight", "")))
        if target.task.n_classes and len(np.unique(target.y[weights > 0])) < 2:
            raise AutostackError("Only one class has rows with a weight above zero.")
    if order is not None:
        ranks = roles.read_order(cells["order"], kept, types.get(named.get("order", "")))
    if gap is not None:
        gap_starts = roles.read_gap(cells["order"], kept, types.get(named.get("order", "")), gap)
    if groups is not None:
        codes = roles.read_groups(cells["group"], kept)
    if labels is not None:
        fold = own_folds.read_labels(cells["fold"], kept)
    elif cv is not None:
        fold = own_folds.read_splits(cv, X, cells["y"], cells.get("group"), kept, seed)
    if fold is not None:
        fold = own_folds.check_folds(fold, codes, ranks)

    all_rows = columns
    if not kept.all():
        columns = {name: column.where(kept) for name, column in columns.items()}
    # These columns describe the rows, and are features as well if their kind allows it.
    offered = ("order", "group") if is_panel(codes, ranks) else ("order",)
    also_features = [
        name for name in left_out if left_out[name] in offered and name not in set_aside
    ]
    monotonic = _directions(_find(header, increasing), _find(header, decreasing), target.task)
    # The encoding depends on nothing else, so targets of the same rows can have the same one.
    encodings = {} if encodings is None else encodings
    choices = kept.tobytes(), repr([left_out, also_features, types, keep, monotonic, reversible])
    if choices not in encodings:
        encoder = TableEncoder(monotonic=monotonic or None, reversible=reversible)
        is_named = table.named or made is not None
        notices = _fit_encoder(encoder, columns, left_out, also_features, types, keep, is_named)
        if not kept.all():
            encoder.tolerate({name: all_rows[name].where(~kept) for name in encoder.required_})
        matrix, problems = encoder.encode([columns[name] for name in encoder.required_])
        notices += _about_cells(encoder, columns, problems)
        raw = None
        if made is not None:
            encoder.step = encoder.step_ = made.step
            raw = made.raw[kept]
            check_step(encoder, raw, matrix)
            notices += _about_cells(encoder.reader, raw_columns, made.problems)
        encodings[choices] = encoder, matrix, raw, tuple(dict.fromkeys(notices))
    encoder, matrix, raw, about_features = encodings[choices]
    if "y" in named:
        encoder.describe([ColumnSummary(named["y"], "target", target.detail, used=False)])
    if ranks is not None:
        roles.label_time_columns(encoder, matrix, ranks)
    if ranks is not None and raw is not None:
        roles.label_time_columns(encoder.reader, raw, ranks)
    about_file = X.notices if isinstance(X, FileTable) else ()
    codes, repeats = check_independence(
        encoder, matrix, target, codes, ordered=order is not None, fold=fold
    )

    return Dataset(
        encoder=encoder,
        X=replace(matrix),  # with its own cache, since fits keep labels there
        y=target.y,
        task=target.task,
        target=cells["y"].name,
        weight=weights,
        groups=codes,
        order=ranks,
        row_ids=_row_ids(table)[kept],
        notices=(*about_features, *about_file, *target.notices, *repeats),
        fingerprint=fingerprint(
            encoder, columns, matrix, target.task, also_features, [target.y, weights, codes, ranks]
        ),
        target_format=target.form,
        target_type=target_type,
        fold=fold,
        gap=gap,
        gap_starts=gap_starts,
        raw=raw,
        kept=np.flatnonzero(kept),
        repeating=_repeating(encoder, columns),
    )


def refuse_totals(columns: Sequence[Cells], labelled: np.ndarray) -> None:
    """Refuse a table in which one of the `labelled` rows is the sum of other rows."""
    total = describe_total(columns, labelled)
    if total:
        raise AutostackError(
            f"{total} Delete the totals from the table, or keep such rows as data with "
            "--keep-totals (in Python, keep_totals=True)."
        )


def _find(header: list[str], wanted: Any) -> list[str]:
    """Return the table's own names for one column name or several."""
    return names.find([wanted] if isinstance(wanted, str) else map(str, wanted), header)


def _present(table: Table, wanted: Any) -> list[str]:
    """Return the table's own names for one column name or several, but for those that it lacks."""
    wanted = [wanted] if isinstance(wanted, str | Integral) else wanted
    return list(names.match(map(str, wanted), table.names).values())


def _roles_in(table: Table, **given: Any) -> dict[str, str]:
    """Map to its role each of the table's columns that one names. An array names none."""
    by_name = {role: name for role, name in given.items() if isinstance(name, str | Integral)}
    return {column: role for role, name in by_name.items() for column in _present(table, name)}


def _split_types(
    types: Mapping[str, str], header: list[str], target: str, is_column: bool
) -> tuple[dict[str, str], str, str | None]:
    """Return the other columns' types by the table's names, and the target's key and type.

    A target that is not in the table goes by its own name, "y" or "target", if no column does.
    """
    types = {str(name): kind for name, kind in types.items()}
    key, declared = target, None
    if not is_column:
        free = [name for name in (target, "y", "target") if not names.match([name], header)]
        given = [name for name in free if name in types]
        key = [*given, *free, target][0]
        for name in dict.fromkeys(given):
            declared = types.pop(name)
    types = dict(zip(_find(header, types), types.values(), strict=True))
    if is_column:
        declared = types.pop(key, None)
    return types, key, declared


def _check_rows(count: int, which: str = "") -> None:
    if count < limits.MIN_ROWS:
        raise AutostackError(
            f"A search needs at least {limits.MIN_ROWS} rows{which}, but n_samples={count}."
        )


def _left_out(named: Mapping[str, str], drop: list[str], keep: list[str]) -> dict[str, str]:
    """Return the columns that the user's options make no features, each with the reason."""
    reasons = dict.fromkeys(drop, "dropped")
    for role, name in named.items():
        if role != "y" and name == named.get("y"):
            raise AutostackError(f"Column {name!r} cannot be both the target and the {role}.")
        if name not in keep or role in ("y", "fold", "weight"):
            reasons[name] = "target" if role == "y" else role
        if name in drop and role in ("group", "order"):
            reasons[name] = "dropped"
    for name in keep:
        if name in reasons:
            reason = "dropped" if reasons[name] == "dropped" else f"the {reasons[name]}"
            raise AutostackError(f"Column {name!r} is {reason}, so it cannot be kept as a feature.")
    return reasons


def _directions(increasing: list[str], decreasing: list[str], task: Task) -> dict[str, int]:
    """Return the way that each monotone column moves a number, or the second of two classes."""
    if (increasing or decreasing) and task.n_classes > 2:
        raise AutostackError(
            f"Monotone columns need a regression or two classes, and there are {task.n_classes}."
        )
    both = [name for name in increasing if name in decreasing]
    if both:
        raise AutostackError(f"Column {both[0]!r} cannot be both increasing and decreasing.")
    up = -1 if task.positive == 0 else 1
    return dict.fromkeys(increasing, up) | dict.fromkeys(decreasing, -up)


def _fit_encoder(
    encoder: TableEncoder,
    columns: Mapping[str, Cells],
    left_out: Mapping[str, str],
    also_features: Sequence[str],
    types: Mapping[str, str],
    keep: Sequence[str],
    named: bool,
) -> list[Notice]:
    """Fit the encoder on the features, and return a notice for each identifier.

    Identifiers are left out unless no other column is there. Of the `also_features`, a group is
    read as a category, and an order is used if it is a date or a number.
    """
    dropped = tuple(name for name in left_out if name not in also_features)
    groups = [name for name in also_features if left_out[name] == "group"]
    types = {name: kind for name, kind in types.items() if name not in dropped}
    types = dict.fromkeys(groups, "category") | types
    encoder.set_params(types=types or None, drop=dropped).fit_columns(columns, named=named)
    keep = [*keep, *(encoder.monotonic or ())]
    features = {name: kind for name, kind in encoder.kinds_.items() if name not in also_features}
    identifiers = [
        name
        for name, kind in features.items()
        if name not in keep and name not in types and is_identifier(kind, columns[name])
    ]
    if len(identifiers) == len(features):
        identifiers = []
    reasons = {**left_out, **dict.fromkeys(identifiers, "identifier")}
    for name in encoder.kinds_.keys() & also_features:
        if name in groups or isinstance(encoder.kinds_[name], Quantity):
            encoder.give_role([name], reasons.pop(name))
    encoder.leave_out(reasons)
    if not encoder.required_:
        raise AutostackError("No column is left to learn from, apart from the order.")
    message = "Left out {0!r}, which looks like a row number or ID. --keep {0!r} restores it."
    identifiers = [name for name, reason in reasons.items() if reason == "identifier"]
    return [Notice("identifier", message.format(name), name) for name in identifiers]


def _about_cells(
    encoder: TableEncoder, columns: Mapping[str, Cells], problems: Sequence[CellWarning]
) -> list[Notice]:
    """Return notices of the features' cells that are infinite, unreadable or spelled alike."""
    notices = []
    for problem in problems:
        kind = "infinite" if isinstance(problem, InfiniteValueWarning) else "unreadable"
        for name, count in problem.counts.items():
            notices.append(Notice(kind, str(type(problem)({name: count})), name))
    for name, column in encoder.kinds_.items():
        if isinstance(column, Quantity) and column.remarks:
            _, odd = column.read(columns[name])
            cells = formatting.count(odd.sum(), "cell")
            message = (
                f"Column {name!r} has {cells} with no plain {column.kind} "
                f"({columns[name].examples(odd)}), kept as levels beside the {column.kind}s."
            )
            notices.append(Notice("unreadable", message, name))
        if isinstance(column, Category):
            # Short codes, such as the genotypes AA and Aa, differ in case on purpose.
            alike = names.shown(case_twins(level for level in column.codes if len(level) > 2))
            if alike:
                message = f"Column {name!r} has levels that look alike but stay apart: {alike}."
                notices.append(Notice("similar_levels", message, name))
    return notices


def _repeating(encoder: TableEncoder, columns: Mapping[str, Cells]) -> dict[str, np.ndarray]:
    """Return codes for the columns outside the matrix whose values repeat, as a group's do."""
    found = {}
    for summary in encoder.columns_:
        if summary.kind in ("dropped", "identifier", "text"):
            array = columns[summary.name].array
            codes = array.dictionary_encode().indices.fill_null(-1).to_numpy()
            if _MIN_REPEATING <= codes.max() + 1 <= 0.9 * len(codes):
                found[summary.name] = codes
    return found


def _row_ids(table: Table) -> np.ndarray:
    """Return the table's index in types that can be stored without pandas."""
    ids = table.index.to_numpy()
    if ids.dtype == object:
        return np.array([i if isinstance(i, str | int) else str(i) for i in ids], dtype=object)
    return ids
