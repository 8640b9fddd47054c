"""A learner in a module of the user's, through the installed command."""

import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed_table

MODULE = "from sklearn.linear_model import Ridge\nclass Mine(Ridge): pass\n"


@pytest.mark.slow
def test_later_commands_find_it_or_say_that_they_cannot(tmp_path):
    def autostack(*arguments):
        command = [Path(sys.executable).with_name("autostack"), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    X, y = mixed_table("regression")
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "space.yaml").write_text("slots: {own: {learner: mine.Mine}}")
    search = autostack("search", "table.csv", "--target=y", "--trials=1", "--space=space.yaml")
    assert search.returncode == 0, search.stderr
    assert autostack("refit", "table.csv").returncode == 0

    (tmp_path / "mine.py").unlink()
    assert autostack("predict", "table.csv", "--out=predicted.csv").returncode == 0
    refused = autostack("refit", "table.csv").stderr
    assert "mine.Mine cannot be imported" in refused
    assert "Traceback" not in refused
