"""The commands that train a model: search, refit and promote."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from autostack.cli import options
from autostack.cli.options import AsJson, Name, Run, Sheet, Table, TrackingUri, option
from autostack.cli.terminal import warn, working
from autostack.settings import DURATION, FRACTION, LATENCY, Settings, parse_bytes, parse_quantiles

if TYPE_CHECKING:
    from autostack.cli.progress import SearchProgress
    from autostack.workflows import Outcome

Types = Annotated[
    list[str] | None,
    option(
        "COL=KIND",
        "number, category, boolean, text, embedded, time or date[:FORMAT]. For the target also "
        "number:missing:-999, which leaves those rows out, and category:join, which joins labels "
        "that differ in letter case.",
        "--type",
    ),
]
KeepTotals = Annotated[
    bool,
    typer.Option("--keep-totals", help="Train on a row that sums other rows, instead of stopping."),
]


def search(
    context: typer.Context,
    data: Table,
    target: Annotated[str, option("COL", "The column to predict.")],
    sheet: Sheet = None,
    encoding: options.Encoding = None,
    time: Annotated[
        float | None,
        option(
            "60s",
            "For the whole command: 90s, 2m, 1h. Default: a minute, unless --trials is given.",
            parser=options.parser(DURATION.parse),
        ),
    ] = None,
    trials: Annotated[int | None, option("N", "Stop after N trials.", min=1)] = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    resume: Annotated[
        str | None, option("RUN", "Give an earlier search more time or trials.")
    ] = None,
    metric: Annotated[
        str | None, option("NAME", "Default: roc_auc, log_loss or rmse, by the task.")
    ] = None,
    quantiles: Annotated[
        Any,
        option(
            "0.1,0.5,0.9",
            "Predict these quantiles, by the pinball loss.",
            parser=options.parser(parse_quantiles),
        ),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        option("KIND", "classification or regression. Default: guessed from the target."),
    ] = None,
    positive: Annotated[
        str | None, option("LABEL", "The positive class. Default: 1, true or yes; else the rarer.")
    ] = None,
    max_latency: Annotated[
        float | None,
        option(
            "5ms", "The longest that one prediction may take.", parser=options.parser(LATENCY.parse)
        ),
    ] = None,
    max_size: Annotated[
        int | None,
        option("20MB", "The largest that the model may be.", parser=options.parser(parse_bytes)),
    ] = None,
    space: Annotated[
        str, option("NAME|FILE", "default, fast, full, classic, or your own YAML file.")
    ] = "default",
    include: Annotated[
        list[str] | None, option("NAME", "Search only this learner. Repeat for more.")
    ] = None,
    exclude: Annotated[list[str] | None, option("NAME", "Leave a learner out.")] = None,
    sampler: Annotated[str, option("NAME", "How trials are drawn: tpe or random.")] = "tpe",
    seed: Annotated[int, option("N", "Seeds the folds and fits.", min=0, max=2**31 - 1)] = 0,
    folds: Annotated[
        int | None, option("N", "Outer folds. Default: by the table's size.", min=3)
    ] = None,
    groups: Annotated[
        str | None, option("COL", "Keep the rows that share a value in one fold.", "--group")
    ] = None,
    order: Annotated[
        str | None, option("COL", "Always train on earlier rows than those scored.", "--order-by")
    ] = None,
    weight: Annotated[str | None, option("COL", "Weigh each row by this column.")] = None,
    holdout: Annotated[
        float | None,
        option(
            "0.2",
            "Score the final model on this share of rows.",
            parser=options.parser(FRACTION.parse),
        ),
    ] = None,
    test: Annotated[
        Path | None,
        option("FILE", "Score the final model on this table.", exists=True, dir_okay=False),
    ] = None,
    drop: Annotated[list[str] | None, option("COL", "Leave a column out. Repeat for more.")] = None,
    keep: Annotated[list[str] | None, option("COL", "Use a column that looks like an ID.")] = None,
    types: Types = None,
    keep_totals: KeepTotals = False,
    name: Annotated[
        str | None, option("NAME", "The model's name. Default: FILE-TARGET.", "--name")
    ] = None,
    promote: options.Promote = True,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Find the best stack for a table, and log every trial to MLflow."""
    if holdout and test:
        raise typer.BadParameter("Give --holdout or --test, not both.")
    settings = Settings(
        task=task,
        positive=positive,
        groups=groups,
        order=order,
        weight=weight,
        drop=tuple(drop or ()),
        keep=tuple(keep or ()),
        types=options.parse_types(types or ()) or None,
        keep_totals=keep_totals,
        metric=metric,
        quantiles=quantiles,
        folds=folds,
        holdout=holdout,
        seed=seed,
        space=space,
        include=tuple(include or ()),
        exclude=tuple(exclude or ()),
        sampler=sampler,
        max_latency=max_latency,
        max_size=max_size,
        time=time,
        trials=trials,
        jobs=jobs,
        memory=memory,
        cluster=cluster,
        promote=promote,
    )

    sys.path.append(str(Path(space).resolve().parent))  # it may name a module beside it

    with _training(context, settings, tracking_uri) as (progress, wiring):
        with working("Reading the table"):
            from autostack import workflows
            from autostack.table import names
            from autostack.table.reading import read_table
            from autostack.tracking.store.layout import registered_name

            frame = read_table(data, columns=[target], sheet=sheet, encoding=encoding)
            [target] = names.find([target], list(frame.columns))
            unseen = read_table(test, columns=[target], encoding=encoding) if test else None
        if unseen is not None:
            warn(unseen.notices)
        name = registered_name(name or f"{_stem(data)}-{target}")
        outcome = workflows.search(
            frame, target, settings, name=name, test=unseen, resume=resume, resumable=True, **wiring
        )
    _summarise(outcome, progress, tracking_uri, as_json)


def _stem(data: Path) -> str:
    """churn, for churn.csv and for churn.csv.gz."""
    return re.sub(r"\.(csv|tsv|txt)$", "", data.absolute().stem, flags=re.IGNORECASE)


def refit(
    context: typer.Context,
    data: Table,
    sheet: Sheet = None,
    encoding: options.Encoding = None,
    time: Annotated[
        float | None, option("60s", "Default: no limit.", parser=options.parser(DURATION.parse))
    ] = None,
    types: Types = None,
    keep_totals: KeepTotals = False,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    name: Name = None,
    version: options.Version = None,
    run: Run = None,
    promote: options.Promote = True,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Train the champion's stack on new data. It takes over unless it is clearly worse."""
    settings = Settings(
        types=options.parse_types(types or ()) or None,
        keep_totals=keep_totals,
        time=time,
        jobs=jobs,
        memory=memory,
        cluster=cluster,
        promote=promote,
    )
    with _training(context, settings, tracking_uri) as (progress, wiring):
        from autostack import tracking, workflows
        from autostack.table.reading import read_table

        stored = progress.origin = tracking.load_search(name, run, tracking_uri, version)
        frame = read_table(data, columns=[str(stored.target)], sheet=sheet, encoding=encoding)
        outcome = workflows.refit(stored, frame, settings, **wiring)
    _summarise(outcome, progress, tracking_uri, as_json)


def promote(
    context: typer.Context,
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A trial's run id, or with --trial a search's."),
    ] = None,
    trial: Annotated[int | None, option("N", "A trial's number, as in the leaderboard.")] = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    name: Name = None,
    version: options.Version = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Fit another trial's stack, such as a faster runner-up, and make it the champion."""
    if run is None and trial is None:
        raise typer.BadParameter("Give a run id or --trial N; `autostack leaderboard` lists both.")
    settings = Settings(jobs=jobs, memory=memory, cluster=cluster)
    with _training(context, settings, tracking_uri) as (progress, wiring):
        from autostack import tracking, workflows
        from autostack.tracking.lineage import before_promotions

        stored = progress.origin = tracking.load_search(name, run, tracking_uri, version)
        stored = stored if run else before_promotions(stored, tracking_uri)
        outcome = workflows.promote(stored, settings, trial, **wiring)
    _summarise(outcome, progress, tracking_uri, as_json)


@contextmanager
def _training(
    context: typer.Context, settings: Settings, tracking_uri: str | None
) -> Iterator[tuple["SearchProgress", dict[str, Any]]]:
    """Yields the arguments of a workflow's session. Whatever learners print goes to stderr."""
    from autostack.workers.open_executor import open_executor

    # The workers start first, and load their libraries while this process loads its own.
    with closing(open_executor(settings)) as executor, redirect_stdout(sys.stderr):
        with working("Starting"):
            from autostack.cli.progress import SearchProgress

        with closing(SearchProgress(context.obj)) as progress:
            yield (
                progress,
                {
                    "tracking_uri": tracking_uri,
                    "listeners": [progress],
                    "started_at": context.obj,
                    "executor": executor,
                },
            )


def _summarise(
    outcome: "Outcome", progress: "SearchProgress", tracking_uri: str | None, as_json: bool
) -> None:
    from autostack.cli.summary import summarise

    summarise(outcome, progress, tracking_uri, as_json)
