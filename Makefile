PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-all lint format gpu-demo

run: .venv/run.stamp
	$(BIN)/stagebot run $(ARGS)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-all: .venv/dev.stamp
	$(BIN)/pytest -n 2 --dist worksteal -m slow

gpu-demo: .venv/dev.stamp
	$(BIN)/python -m tools.gpu_demo $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-version 3.10 --package pipelines.worker
	$(BIN)/lint-imports
	$(BIN)/stagebot check

format: .venv/dev.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[engine,visual]" build "setuptools>=77"
	touch $@

# A CPU build of torch brings no Triton, and the kernels' tests need its interpreter and compiler.
.venv/dev.stamp: .venv/run.stamp tests/pytest-plugins.txt
	$(INSTALL) --editable ".[engine,visual,dev]"
	$(INSTALL) --no-deps --upgrade --target .venv/pytest-plugins --requirement tests/pytest-plugins.txt
	[ "$$(uname)" != Linux ] || $(BIN)/python -c "import triton" 2>/dev/null || $(INSTALL) triton==3.6.0
	touch $@
