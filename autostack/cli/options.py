"""The options that several commands share, and the helpers that declare an option."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from autostack.errors import AutostackError
from autostack.settings import parse_bytes


def option(
    metavar: str, help: str, *flags: str, parse: Callable[[str], Any] | None = None, **checks: Any
) -> Any:
    """Declare an option that takes a value.

    `parse` converts the value's text. An `AutostackError` from it becomes a usage error that names
    the option.
    """

    if parse is None:
        return typer.Option(*flags, metavar=metavar, help=help, **checks)

    def parser(written: str) -> Any:
        try:
            return parse(written)
        except AutostackError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(*flags, metavar=metavar, help=help, parser=parser, **checks)


def flag(flags: str, help: str) -> Any:
    """Declare an option that takes no value."""
    return typer.Option(*flags.split(), help=help)


def parse_types(pairs: Iterable[str] | None) -> dict[str, str] | None:
    """Convert the COL=KIND pairs of `--type` to a dict. A column's name may hold `=` too."""
    types = {}
    for pair in pairs or ():
        column, _, kind = pair.rpartition("=")
        if not column or not kind:
            message = f"{pair!r} is not COL=KIND, such as zip=category."
            raise typer.BadParameter(message, param_hint="'--type'")
        types[column] = kind
    return types or None


# The table
Table = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", exists=True, help="A CSV, TSV, Parquet or Excel file, or a Parquet folder."
    ),
]
Sheet = Annotated[str | None, option("NAME", "Read this sheet of an Excel file.", "--sheet")]
Encoding = Annotated[
    str | None, option("NAME", "The encoding of a text file. Default: detected.", "--encoding")
]

# The search or model to use
Name = Annotated[
    str | None, option("NAME", "Use this name's champion. Default: the last name.", "--name")
]
Version = Annotated[int | None, option("N", "Use this version instead.", "--version", min=1)]
Run = Annotated[str | None, option("RUN", "Use the search with this run id instead.", "--run")]
Target = Annotated[str | None, option("COL", "Use this one of several targets.", "--target")]
TrackingUri = Annotated[
    str | None, option("URI", "The MLflow store. Default: MLFLOW_TRACKING_URI, or else ./mlruns.")
]

# Training
Jobs = Annotated[int | None, option("N", "Run N worker processes. Default: one per core.", min=1)]
Memory = Annotated[int | None, option("8GB", "Limit all workers together.", parse=parse_bytes)]
Cluster = Annotated[str | None, option("ADDRESS", "Fit on the Dask cluster with this scheduler.")]
FoundationWeights = Annotated[
    Path | None, option("FOLDER", "Take the pretrained model's weights from this folder.")
]
Device = Annotated[str, option("KIND", "Run the pretrained model on auto, cpu or cuda.")]
Promote = Annotated[bool, flag("--promote/--no-promote", "Let the model become the champion.")]

AsJson = Annotated[bool, flag("--json", "Print the result as JSON, alone on stdout.")]
