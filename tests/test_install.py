"""Installed outside the checkout, the package does its main job."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from tables import mixed_table

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


def test_every_folder_of_source_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for path in (ROOT / "autostack").rglob("*.py")}
    assert {".".join(folder.parts) for folder in folders} - set(listed) == set()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_search_and_load(source, environment, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
        run(sys.executable, "-m", "build", "--wheel", "--outdir", ".", "clone", cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    run(environment / "pip", "uninstall", "--yes", "autostack", cwd=tmp_path)
    run(environment / "pip", "install", package, cwd=tmp_path)

    X, y = mixed_table("binary")
    X.assign(churn=y).to_csv(tmp_path / "churn.csv", index=False)
    run(
        environment / "autostack",
        "search",
        "churn.csv",
        "--target=churn",
        "--trials=3",
        cwd=tmp_path,
    )
    predict = "autostack.load_best().predict(pandas.read_csv('churn.csv'))"
    program = f"import autostack, pandas; print(*set({predict}))"
    assert set(run(environment / "python", "-c", program, cwd=tmp_path).split()) == set(y)
