PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark gpu

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA is a folder that holds the real sets' zips.
benchmark: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[peers]"
	$(BIN)/python benchmarks/run.py --data $(DATA)

gpu: .venv/installed
	$(BIN)/python -m pip install --quiet "jax[cuda12]"
	$(BIN)/python -c "import jax; print(jax.devices('gpu'))"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest -q
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python benchmarks/run.py interfaces many-classes
