PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA := jax[cuda13]
# Wheels only: a missing one is an error, not a quarter of an hour of compiling.
# Python compiles the few modules that are used as it imports them, which is quicker than pip's compiling all.
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --only-binary :all: --no-compile
# Or every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE
TOO_OLD := This needs Python 3.15 or later, not %s. Name a newer one: make PYTHON=python3.15 demo
CHECK_VERSION := -c 'import sys; sys.version_info >= (3, 15) or sys.exit("$(TOO_OLD)" % sys.version.split()[0])'

.PHONY: demo test lint benchmark gpu gpu-compile compile-with-cuda

demo: $(VENV)/has-package
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is a folder that holds the real sets' zips.
benchmark: $(VENV)/has-peers
	$(BIN)/python benchmarks/run.py --data $(DATA)

gpu: $(VENV)/has-test
	$(INSTALL) "$(CUDA)"
	$(BIN)/python -c "import jax; print(jax.devices('gpu'))"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest -q
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python benchmarks/run.py --gpu interfaces many-classes

# Needs no GPU. The plugin has an environment of its own, since JAX warns wherever it finds the plugin but no card.
gpu-compile:
	$(MAKE) VENV=.venv-cuda compile-with-cuda

compile-with-cuda: $(VENV)/has-test
	$(INSTALL) "$(CUDA)"
	JAX_PLATFORMS=cpu $(BIN)/python -m pytest -q -p gpu_compilation $(TESTS)

# An environment that an older Python made is replaced.
$(VENV)/for-3.15:
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { $(PYTHON) $(CHECK_VERSION) && $(PYTHON) -m venv --clear $(VENV); }
	@touch $@

$(VENV)/has-package: pyproject.toml | $(VENV)/for-3.15
	$(INSTALL) --editable .
	@touch $@

$(VENV)/has-test $(VENV)/has-lint $(VENV)/has-peers: $(VENV)/has-%: pyproject.toml | $(VENV)/for-3.15
	$(INSTALL) --editable ".[$*]"
	@touch $@ $(VENV)/has-package
