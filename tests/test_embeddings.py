"""Text that a pretrained sentence model reads. The slow tests fetch it from the hub."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from autostack import AutoStackClassifier, AutostackError, load_best
from autostack.table.encoder import TableEncoder
from autostack.table.parsing import embedding

ANIMALS = ["dog", "cat", "horse", "cow", "sheep", "goat", "pig", "rabbit", "lion", "wolf", "fox"]
VEHICLES = ["car", "bus", "truck", "train", "tram", "van", "taxi", "bike", "lorry", "jeep", "cab"]


def sightings(words):
    return pd.DataFrame({"note": [f"we saw a {word} today" for word in words]})


@pytest.fixture
def folder(tmp_path):
    from huggingface_hub import hf_hub_download

    (tmp_path / "model" / "onnx").mkdir(parents=True)
    for file in embedding.FILES:
        shutil.copy(hf_hub_download(embedding.DEFAULT_MODEL, file), tmp_path / "model" / file)
    return tmp_path / "model"


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(AutostackError, match=r"cannot be loaded.*tokenizer\.json"):
        TableEncoder({"note": f"embedded:{tmp_path}"}).fit(sightings(ANIMALS))


def test_a_missing_package_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(embedding, "PACKAGES", ("numpy", "not_installed"))
    with pytest.raises(AutostackError, match="`pip install not_installed`"):
        TableEncoder({"note": f"embedded:{tmp_path}"}).fit(sightings(ANIMALS))


@pytest.mark.slow
def test_a_stored_model_knows_words_that_training_never_saw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = sightings(ANIMALS + VEHICLES), np.repeat(["animal", "vehicle"], len(ANIMALS))
    options = {"trials": 2, "space": "fast", "name": "sightings", "types": {"note": "embedded"}}
    AutoStackClassifier(**options).fit(X, y)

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
    embedding.load_model.cache_clear()
    with pytest.raises(AutostackError, match="has changed since it read column 'note'"):
        own.transform(X)
