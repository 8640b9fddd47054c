"""The commands that train a model: search, refit and promote."""

import re
import sys
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from autostack import tracking, workflows
from autostack.cli import options
from autostack.cli.config import read_config
from autostack.cli.options import AsJson, Name, Run, TrackingUri, Version, flag, option
from autostack.cli.terminal import find_search, warn, working
from autostack.settings import DURATION, FRACTION, LATENCY, Settings, parse_bytes, parse_quantiles

# The parameters of these commands that say what to read and where to write. Every other parameter
# must be named like a field of `Settings`, which `_train` fills from it.
ABOUT_FILES = ("data", "sheet", "encoding", "test")
NOT_SETTINGS = {
    *(*ABOUT_FILES, "target", "config"),
    *("name", "version", "run", "trial", "resume", "tracking_uri", "as_json"),
}

TARGETS_IN_A_NAME = 3

Time = Annotated[
    float | None, option("90s", "Limit the whole command: 90s, 2m, 1h.", parse=DURATION.parse)
]
Types = Annotated[list[str] | None, option("COL=KIND", "Read a column as this kind.", "--type")]
Config = Annotated[
    Path | None,
    option(
        "FILE",
        "Read options from this YAML file.",
        exists=True,
        dir_okay=False,
        is_eager=True,
        callback=read_config,
    ),
]
KeepTotals = Annotated[bool, flag("--keep-totals", "Accept a row that sums other rows.")]


def search(
    context: typer.Context,
    data: options.Table,
    target: Annotated[
        list[str] | None, option("COL", "Predict this column. Required, and repeatable.")
    ] = None,
    config: Config = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    time: Time = None,
    trials: Annotated[int | None, option("N", "Stop after N trials.", min=1)] = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    resume: Annotated[str | None, option("RUN", "Extend an earlier search.")] = None,
    start_from: Annotated[
        str | None, option("RUN", "Open with the members of this run, or of this name's champion.")
    ] = None,
    metric: Annotated[str | None, option("NAME", "Score by this metric.")] = None,
    quantiles: Annotated[
        Any, option("0.1,0.5,0.9", "Predict these quantiles of a number.", parse=parse_quantiles)
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        option("KIND", "classification or regression. Default: inferred from the target."),
    ] = None,
    positive: Annotated[
        str | None, option("LABEL", "The positive class. Default: 1, true or yes; else the rarer.")
    ] = None,
    max_latency: Annotated[
        float | None, option("5ms", "Limit the time to predict one row.", parse=LATENCY.parse)
    ] = None,
    max_size: Annotated[
        int | None, option("20MB", "Limit the size of the model.", parse=parse_bytes)
    ] = None,
    space: Annotated[str, option("NAME", "default, fast, full, classic, or a file.")] = "default",
    include: Annotated[list[str] | None, option("NAME", "Search only this learner.")] = None,
    exclude: Annotated[list[str] | None, option("NAME", "Leave a learner out.")] = None,
    foundation: Annotated[
        bool, flag("--foundation", "Add a pretrained model as a member. Downloads its weights.")
    ] = False,
    foundation_weights: options.FoundationWeights = None,
    device: options.Device = "auto",
    sampler: Annotated[str, option("NAME", "Draw the trials by tpe or random.")] = "tpe",
    seed: Annotated[int, option("N", "Seed the folds, the sampler and the fits.")] = 0,
    folds: Annotated[
        int | None, option("N", "Use N outer folds. Default: by the table's size.", min=3)
    ] = None,
    cv: Annotated[
        str | None, option("COL", "Take each row's outer fold from this column.", "--fold-column")
    ] = None,
    groups: Annotated[
        str | None, option("COL", "Keep the rows that share a value in one fold.", "--group")
    ] = None,
    order: Annotated[
        str | None, option("COL", "Always train on earlier rows than those scored.", "--order-by")
    ] = None,
    gap: Annotated[
        str | None, option("7d", "Do not train on this stretch of the order before each fold.")
    ] = None,
    weight: Annotated[str | None, option("COL", "Weigh rows in the fits and the metric.")] = None,
    holdout: Annotated[
        float | None, option("20%", "Hold out this share of the rows.", parse=FRACTION.parse)
    ] = None,
    test: Annotated[
        Path | None, option("FILE", "Score the model on this table.", exists=True, dir_okay=False)
    ] = None,
    drop: Annotated[list[str] | None, option("COL", "Leave a column out.")] = None,
    keep: Annotated[list[str] | None, option("COL", "Use a column that looks like an ID.")] = None,
    types: Types = None,
    keep_totals: KeepTotals = False,
    increasing: Annotated[
        list[str] | None, option("COL", "Never predict less when this column rises.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, option("COL", "Never predict more when this column rises.")
    ] = None,
    preprocessor: Annotated[
        str | None, option("MODULE:NAME", "Make columns with this function or transformer.")
    ] = None,
    name: Annotated[
        str | None, option("NAME", "Name the model. Default: FILE-TARGET.", "--name")
    ] = None,
    promote: options.Promote = True,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Find the best stack for a table.

    The command first says how it read the table, and logs every trial to MLflow. It ends with a
    summary that leads with the estimate for new rows; the report has the rest. Ctrl-C during the
    trials delivers the best model so far, and a second Ctrl-C quits. After that or a crash, the
    same command carries on.

    The search takes a minute, start-up and logging included, unless --time or --trials is given.
    With both, it stops at whichever comes first. Only a search without a time limit repeats
    exactly. With --resume, --time is added to the time spent, and --trials is the new total. The
    run supplies the target, the name and every other option about the table and the search.

    With --target repeated, each target gets its own stack, on the same folds, and they make one
    model. They share the time and the caps, and --trials counts for each. No target is a feature
    for another, and a row that lacks one still trains the rest. The other options apply to every
    target, except for --type.

    --config takes any option by its long name without the dashes, and the table as data. A flag
    is true or false, an option that can be repeated is a list, and a path starts from the file's
    folder. The command line wins. Every search logs its own options as search.yaml.

    --start-from fits an earlier search's members on this table first, and then searches on. Members
    that the other options rule out are left out. The estimate allows for rows that both have. If
    it is the search's own name, and that has no finished search yet, the search starts afresh.

    The default metric is roc_auc for two classes, log_loss for more, and rmse for a number.
    --metric also takes the name of a scikit-learn scorer. --quantiles are scored by the pinball
    loss. --holdout scores the final model once on rows that the search never saw, and then refits
    it on all rows; --test scores it on another table. In a size, a MB is 1,000,000 bytes and a MiB
    is 1,048,576.

    --preprocessor steps:add_ratios names a function from a frame to a frame, or a transformer, in
    a file steps.py in this folder; jobs/steps:add_ratios finds it in another. It never sees the
    target, the weights or a dropped column. The model holds its code, and takes the raw columns.

    --fold-column needs 3 to 20 folds, and is no feature. --holdout then takes the last folds whole.
    With --order-by they must follow one another in time, and the first two only train. --gap is a
    duration in w, d, h, min or s if dates order the rows, and otherwise a plain number.

    --include, --exclude, --drop, --keep and --type can be repeated. The kinds of --type are
    number, category, boolean, text, embedded, time and date. number:, gives a decimal mark, and
    date:%d/%m/%Y a format. For the target, number:missing:-999 leaves out the rows with that
    value, and category:join joins labels that differ in letter case.

    --increasing and --decreasing can be repeated too. They bind a regression's prediction and
    quantiles, or the positive class's probability, whatever the other columns hold.

    \b
    --json prints an object with these keys, and the summary on stderr. Scores are in the
    metric's own units and sign, and what does not apply is null.
      name, run_id, model_uri, version   the search and its model
      champion, champion_note            whether the model became the champion, and why
      task, target, metric, quantiles    the task is binary, multiclass or regression
      positive, threshold                the positive class, and its tuned or set threshold
      monotonic                          1 for each increasing column, -1 for each decreasing
      rows, trials, failed_trials        counts; a pruned trial has not failed
      stopped_by                         time, trials, interrupt or exhausted
      estimate, interval                 what to expect on new rows, and its 95% interval
      other_estimates                    a quick model's usual score, and its estimate on new
                                         groups or later dates, with the column and kind
      selection_score                    the winner's nested score, flattered by its selection
      best_single                        the best member alone, and its score over the folds
      versus_single, versus_average      a simpler model's score on all folds together, the
                                         stack's gain over that, and the gain's interval
      holdout, test                      source, rows, score, interval and refitted
      stack                              the winning trial, its members, meta_learner,
                                         meta_params, use_probas and passthrough; the weights
                                         of the members that the model kept; dropped_members
      top_columns                        up to three; none for over 200 columns or a slow model
      latency_ms, batch_ms, model_bytes  the time for one row and for 1,000, and the size
      seconds, busy_share                the search's time, and the workers' share in fits
      warnings                           each notice's kind, severity, column and message
    With several targets, target is a list, and estimate and interval are objects by target. The
    keys from task down are then in targets, which has such an object for each.

    \b
    Examples:
      autostack search churn.csv --target churn
      autostack search sales.xlsx --target revenue --order-by date --time 10m --metric mae
    """
    if not target and resume is None:
        raise typer.BadParameter("Missing option '--target'.")
    if holdout and test:
        raise typer.BadParameter("Give --holdout or --test, not both.")
    sys.path.append(str(Path(space).resolve().parent))  # a space may name a module beside it

    def workflow(settings: Settings, **wiring: Any) -> "workflows.Outcome":
        with working("Reading the table"):
            from autostack.table import names
            from autostack.table.multi_target import ColumnNames
            from autostack.table.reading import read_table
            from autostack.tracking.store.layout import registered_name

            wanted = target or tracking.load_search(None, resume, tracking_uri).whole.targets
            table = read_table(data, columns=wanted, sheet=sheet, encoding=encoding)
            columns = [names.find([one], list(table.columns))[0] for one in wanted]
            unseen = read_table(test, columns=columns, encoding=encoding) if test else None
        if unseen is not None:
            warn(unseen.notices)
        model = name or None
        if model is None and resume is None:
            model = registered_name(_default_name(data, columns))
        wiring["resumable"] = True  # the same command carries on after a crash
        wiring["files"] = {option: context.params[option] for option in ABOUT_FILES}
        return workflows.search(
            table, ColumnNames(columns), settings, name=model, test=unseen, resume=resume, **wiring
        )

    _train(context, workflow)


def _default_name(data: Path, targets: list[str]) -> str:
    """Name a model FILE-TARGET, where churn.csv and churn.csv.gz both give churn."""
    stem = re.sub(r"\.(csv|tsv|txt)$", "", data.absolute().stem, flags=re.IGNORECASE)
    if len(targets) > TARGETS_IN_A_NAME:
        targets = [targets[0], f"and-{len(targets) - 1}-more"]
    return "-".join([stem, *targets])


def refit(
    context: typer.Context,
    data: options.Table,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    time: Time = None,
    types: Types = None,
    keep_totals: KeepTotals = False,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    foundation_weights: options.FoundationWeights = None,
    device: options.Device = "auto",
    name: Name = None,
    version: Version = None,
    run: Run = None,
    promote: options.Promote = True,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Train the champion's stack on another table, with no search.

    The new model learns from this table alone, which replaces the old rows. To add a month, give a
    table that holds the earlier months too.

    The refit starts from all the members of the search's winner, also those that had no share
    last time. It keeps the search's metric, quantiles, caps, seed, folds, column options and
    threshold, and leaves out any new column. It has no time limit unless --time is given. The
    result is a new version with its own estimate. The summary says whether it became the champion,
    and why.

    --json prints the same object as the search command.

    \b
    Example:
      autostack refit january-to-march.csv
    """

    def workflow(settings: Settings, **wiring: Any) -> "workflows.Outcome":
        from autostack.table.reading import read_table

        stored = find_search(name, version, run, tracking_uri)
        table = read_table(data, columns=stored.whole.targets, sheet=sheet, encoding=encoding)
        return workflows.refit(stored, table, settings, **wiring)

    _train(context, workflow)


def promote(
    context: typer.Context,
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="A trial's run id; with --trial a search's.")
    ] = None,
    trial: Annotated[int | None, option("N", "Fit the trial with this number.")] = None,
    target: options.Target = None,
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    cluster: options.Cluster = None,
    foundation_weights: options.FoundationWeights = None,
    device: options.Device = "auto",
    name: Name = None,
    version: Version = None,
    tracking_uri: TrackingUri = None,
    as_json: AsJson = False,
) -> None:
    """Fit another trial's stack, and make it the champion.

    Use it for a runner-up that predicts faster, for instance. The stack is fitted on the search's
    own rows, so the data file is not needed. If the model has several targets, --target says whose
    trial it is, and the stacks of the others are fitted again as they are.

    --json prints the same object as the search command.

    \b
    Examples:
      autostack promote --trial 14            # of the search that the leaderboard lists
      autostack promote c117c46e --trial 14   # of that search
      autostack promote 2d35fc57              # the trial with that run id
    """
    if run is None and trial is None:
        raise typer.BadParameter("Give a run id or --trial N; `autostack leaderboard` lists both.")

    def workflow(settings: Settings, **wiring: Any) -> "workflows.Outcome":
        from autostack.tracking.retrieval import before_promotions

        stored = find_search(name, version, run, tracking_uri)
        whole = stored.whole
        if target is not None:
            stored = stored.part(target)
        if not run:
            stored = before_promotions(stored, tracking_uri)
        return workflows.promote(stored, settings, trial, whole, **wiring)

    _train(context, workflow)


def _train(context: typer.Context, workflow: Callable[..., "workflows.Outcome"]) -> None:
    """Call `workflow` with the command's settings and its session's wiring, and print the summary.

    The workers start first, so that they import their libraries while this process imports its
    own. Whatever a learner prints goes to stderr.
    """
    from autostack.workers.executor import open_executor

    given = {name: value for name, value in context.params.items() if name not in NOT_SETTINGS}
    settings = Settings.from_data(given | {"types": options.parse_types(given.get("types"))})
    started_at, store = context.obj, context.params["tracking_uri"]
    with closing(open_executor(settings)) as executor, redirect_stdout(sys.stderr):
        with working("Starting"):
            from autostack.cli.summary import SearchProgress, summarise

        wiring = {"tracking_uri": store, "started_at": started_at, "executor": executor}
        with closing(SearchProgress(started_at)) as bar:
            outcome = workflow(settings, listeners=[bar], **wiring)
    summarise(outcome, bar, store, context.params["as_json"])
