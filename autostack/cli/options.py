"""Options that several commands share, and the parsing of values with units."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from autostack.errors import AutostackError
from autostack.settings import parse_bytes


def parser(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Adapt a parser of `settings`, so that a bad value is a usage error that names its option."""

    def parse_option(written: str) -> Any:
        try:
            return parse(written)
        except AutostackError as error:
            raise typer.BadParameter(str(error)) from None

    return parse_option


def parse_types(pairs: Iterable[str]) -> dict[str, str]:
    """COL=KIND pairs. A column's name may hold `=` too."""
    types = {}
    for pair in pairs:
        column, _, kind = pair.rpartition("=")
        if not column or not kind:
            raise typer.BadParameter(
                f"{pair!r} is not COL=KIND, such as zip=category.", param_hint="'--type'"
            )
        types[column] = kind
    return types


def option(metavar: str, help: str, *flags: str, **checks: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, **checks)


Table = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", exists=True, help="A CSV, TSV, Parquet or Excel file, or a Parquet folder."
    ),
]
Sheet = Annotated[str | None, option("NAME", "The sheet of an Excel file.", "--sheet")]
Encoding = Annotated[
    str | None, option("NAME", "Of a text file, such as cp1251. Default: detected.", "--encoding")
]
Name = Annotated[
    str | None,
    option("NAME", "Use this name's champion. Default: the name searched last.", "--name"),
]
Version = Annotated[
    int | None, option("N", "Use this version of the name instead.", "--version", min=1)
]
Run = Annotated[str | None, option("RUN", "Use the search with this run id instead.", "--run")]
TrackingUri = Annotated[
    str | None, option("URI", "An MLflow store. Default: MLFLOW_TRACKING_URI, or else ./mlruns.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, alone on stdout.")]
Jobs = Annotated[int | None, option("N", "Worker processes. Default: one per core.", min=1)]
Memory = Annotated[
    int | None, option("8GB", "For all workers together.", parser=parser(parse_bytes))
]
Cluster = Annotated[str | None, option("ADDRESS", "Fit on the Dask cluster with this scheduler.")]
Promote = Annotated[
    bool, typer.Option("--promote/--no-promote", help="Whether the model may become the champion.")
]
