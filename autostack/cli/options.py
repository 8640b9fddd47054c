"""Options that several commands share, and the parsing of values with units."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from autostack.settings import BYTES_IN, SECONDS_IN, parse_amount


def _quantity(written: str, units: Mapping[str, float], examples: str) -> float:
    if not (amount := parse_amount(written, units)):
        raise typer.BadParameter(f"{written!r} is not a positive amount such as {examples}.")
    return amount


def parse_time(written: str) -> float:
    return _quantity(written, SECONDS_IN | {"": 1.0}, "90s, 2m or 1h")


def parse_latency(written: str) -> float:
    return _quantity(written, SECONDS_IN, "5ms or 0.1s")


def parse_size(written: str) -> int:
    return int(_quantity(written, BYTES_IN, "8GB or 500MB"))


def parse_share(written: str) -> float:
    share = _quantity(written.replace("%", "pct"), {"": 1.0, "pct": 0.01}, "0.2 or 20%")
    if share >= 1:
        raise typer.BadParameter(f"{written!r} is not a share below 1, such as 0.2 or 20%.")
    return share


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
Memory = Annotated[int | None, option("8GB", "For all workers together.", parser=parse_size)]
Cluster = Annotated[str | None, option("ADDRESS", "Fit on the Dask cluster with this scheduler.")]
Promote = Annotated[
    bool, typer.Option("--promote/--no-promote", help="Whether the model may become the champion.")
]
