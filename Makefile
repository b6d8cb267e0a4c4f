PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
# Ends a pip command, so that its output is shown only if it fails.
QUIETLY := >.venv/pip.log 2>&1 || { cat .venv/pip.log >&2; exit 1; }

.PHONY: run test test-all lint format gpu-demo

run: .venv/run.stamp
	$(BIN)/stagebot run $(ARGS)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-all: .venv/dev.stamp
	$(BIN)/pytest -n 2 --dist worksteal -m slow --durations 15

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
	@$(PYTHON) -m venv .venv

.venv/run.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing stagebot and its engine into .venv; this can take a few minutes." >&2
	@$(INSTALL) --editable ".[engine,visual]" build "setuptools>=77" $(QUIETLY)
	@touch $@

# A CPU build of torch brings no Triton, and the kernels' tests need its interpreter and compiler.
.venv/dev.stamp: .venv/run.stamp tests/pytest-plugins.txt
	@echo "Installing the development tools into .venv." >&2
	@$(INSTALL) --editable ".[engine,visual,dev]" $(QUIETLY)
	@$(INSTALL) --no-deps --upgrade --target .venv/pytest-plugins --requirement tests/pytest-plugins.txt $(QUIETLY)
	@$(BIN)/python -c "import triton" 2>/dev/null || $(INSTALL) triton==3.6.0 $(QUIETLY)
	@touch $@
