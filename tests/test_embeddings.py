"""Text that a pretrained sentence model reads. The slow tests fetch it from the hub."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stores import python

from autostack import AutoStackClassifier, AutostackError, load_best
from autostack.table.columns.text import DEFAULT_MODEL, MODEL_FILES, load_model
from autostack.table.encoder import TableEncoder

ANIMALS = ["dog", "cat", "horse", "cow", "sheep", "goat", "pig", "rabbit", "lion", "wolf", "fox"]
VEHICLES = ["car", "bus", "truck", "train", "tram", "van", "taxi", "bike", "lorry", "jeep", "cab"]


def sightings(words):
    return pd.DataFrame({"note": [f"we saw a {word} today" for word in words]})


@pytest.fixture
def folder(tmp_path):
    from huggingface_hub import hf_hub_download

    (tmp_path / "model" / "onnx").mkdir(parents=True)
    for file in MODEL_FILES:
        shutil.copy(hf_hub_download(DEFAULT_MODEL, file), tmp_path / "model" / file)
    return tmp_path / "model"


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(AutostackError, match=r"cannot be loaded.*No such file.*tokenizer\.json"):
        TableEncoder({"note": f"embedded:{tmp_path}"}).fit(sightings(ANIMALS))


def test_onnxruntime_starts_with_its_telemetry_off(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os, sys; print(os.environ.get('ORT_DISABLE_TELEMETRY')); sys.exit()"
    )
    code = """
import os
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
from autostack.table.columns.text import SentenceModel
SentenceModel(".")
"""
    assert python(code, cwd=tmp_path) == "1\n"


def test_a_missing_package_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "autostack.table.columns.text.EMBEDDING_PACKAGES", ("numpy", "not_installed")
    )
    with pytest.raises(AutostackError, match="`pip install not_installed`"):
        TableEncoder({"note": f"embedded:{tmp_path}"}).fit(sightings(ANIMALS))


@pytest.mark.slow
def test_a_stored_model_knows_words_that_training_never_saw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = sightings(ANIMALS + VEHICLES), np.repeat(["animal", "vehicle"], len(ANIMALS))
    options = {"trials": 2, "space": "fast", "types": {"note": "embedded"}}
    AutoStackClassifier(**options).fit(X, y, name="sightings")

    model, new = load_best(), sightings(["donkey", "squirrel", "minibus", "motorbike"])
    assert list(model.predict(new)) == ["animal", "animal", "vehicle", "vehicle"]
    np.testing.assert_allclose(model.predict_proba(new)[:1], model.predict_proba(new[:1]))
    assert np.isfinite(model.predict_proba(pd.DataFrame({"note": [None, ""]}))).all()
    assert "onnxruntime==" in next(Path("mlruns").rglob("requirements.txt")).read_text()
    # What explanations start from is no training row's embedding.
    trained, kept = model.encode(X).values, model.background_.slices
    assert np.linalg.norm(trained[:, None] - kept, axis=2).min() > 0.1


@pytest.mark.slow
def test_a_folder_reads_like_the_hub_until_its_files_change(folder):
    X = sightings(ANIMALS)
    hub, own = (TableEncoder({"note": kind}).fit(X) for kind in ("embedded", f"embedded:{folder}"))
    np.testing.assert_array_equal(hub.transform(X).values, own.transform(X).values)

    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    load_model.cache_clear()
    with pytest.raises(AutostackError, match="has changed since it read column 'note'"):
        own.transform(X)


@pytest.mark.slow
def test_a_refit_finds_the_model_and_a_lost_model_costs_no_crown(folder, monkeypatch):
    def run(*arguments):
        command = [Path(sys.executable).with_name("autostack"), *arguments, "--json"]
        command += ["--tracking-uri", folder.parent / "mlruns"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    monkeypatch.chdir(folder.parent)
    table = sightings(ANIMALS + VEHICLES).assign(alive=np.repeat([1, 0], len(ANIMALS)))
    table.to_csv("seen.csv", index=False)
    table.assign(note=table.note + table.alive.map({1: " run", 0: " roll"})).to_csv("told.csv")
    search = ["--target=alive", "--name=alive", "--trials=1", "--space=fast", "--jobs=1"]
    assert run("search", "seen.csv", *search, "--type=note=embedded:model")["champion"]

    monkeypatch.chdir(folder / "onnx")
    assert run("refit", "../../seen.csv", "--name=alive")["estimate"] > 0.8

    monkeypatch.chdir(folder.parent)
    shutil.rmtree(folder)
    assert not run("search", "told.csv", *search, "--type=note=text")["champion"]
