import numpy as np
import pandas as pd
import pytest

from autostack.table.dataset import prepare
from autostack.table.reading import read_table


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def plain(rng):
    """A clean table of 120 rows with the target y."""
    u, v = rng.normal(size=(2, 120)).round(2)
    return pd.DataFrame({"u": u, "v": v, "y": (60 + 8 * u + 4 * rng.normal(size=120)).round(1)})


@pytest.fixture
def saved(tmp_path):
    """What a search makes of a frame or a text, once it is a CSV file."""

    def saved(table, sep=",", **options):
        text = table if isinstance(table, str) else table.to_csv(index=False, sep=sep)
        (tmp_path / "saved.csv").write_text(text, "utf-8")
        return prepare(read_table(tmp_path / "saved.csv", columns=["y"]), "y", **options)

    return saved
