PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The tests of the pretrained networks get an environment of their own, to keep PyTorch out of this.
FOUNDATION_VENV ?= .venv-foundation

.PHONY: demo docs test test-foundation test-slow

demo: $(VENV)/.installed
	$(BIN)/python -c "from sklearn.datasets import load_breast_cancer as load; t = load(as_frame=True); t.data.assign(diagnosis=t.target_names[t.target]).to_csv('$(VENV)/breast-cancer.csv', index=False)"
	$(BIN)/autostack search $(VENV)/breast-cancer.csv --target diagnosis --time 30s
	@echo "Run '. $(BIN)/activate' first, to have the autostack command."

docs: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html."

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# Needs Chromium and PostgreSQL (on Debian: apt-get install chromium postgresql), which the tests
# start themselves. Reaches the package index and the Hugging Face hub.
test-slow: $(VENV)/.installed-dev test-foundation
	$(BIN)/pytest -m slow

test-foundation: $(FOUNDATION_VENV)/.installed
	OMP_NUM_THREADS=1 $(FOUNDATION_VENV)/bin/python -m pytest -m slow -rs tests/test_foundation_networks.py

# tabicl is here only to write checkpoints in its makers' format.
$(FOUNDATION_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FOUNDATION_VENV)
	$(FOUNDATION_VENV)/bin/python -m pip install --quiet torch==2.13.0 tabicl==2.2.0 pytest --editable ".[foundation]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@ $(VENV)/.installed

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev,docs,dask,embeddings]"
	touch $@ $(VENV)/.installed $(VENV)/.installed-docs
