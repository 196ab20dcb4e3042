# Needs only Python 3.11+ and make. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

CHAOS := tests/cluster/test_chaos.py

.PHONY: help demo install bytecode test test-chaos test-cluster check lint format constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

demo: install ## Install, then answer questions with local models
	@$(BIN)/flowmill demo
	@echo "To have the flowmill command in this shell: source $(BIN)/activate"

install: $(VENV)/.installed ## Install Flowmill, editable

test: bytecode ## Run the tests; ARGS="tests/cli -x" narrows them
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --ignore $(CHAOS) $(ARGS)

test-chaos: bytecode ## Kill, freeze and restart the parts of a busy cluster; it needs the machine to itself
	$(BIN)/pytest $(CHAOS) $(ARGS)

test-cluster: bytecode ## Run the engine's, formats' and batches' tests again, on MongoDB and Temporal
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --cluster $(ARGS) \
		tests/flows tests/engine tests/formats tests/batch/test_direct.py tests/batch/test_only_new.py tests/batch/test_budget.py

check: ## Lint, then run every test, with real servers started for them
	.ci/run

lint: $(VENV)/.installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

constraints: | $(BIN)/pip ## Pin new dependencies; ARGS=--upgrade moves every pin
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

# The tests start Flowmill hundreds of times. Under PYTHONDONTWRITEBYTECODE, each start would compile it anew.
bytecode: $(VENV)/.installed-dev
	@$(BIN)/python -m compileall -q platform tests/support

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Flowmill needs Python 3.11 or later. Name one: make PYTHON=python3.13 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Flowmill into $(VENV). The first time takes a minute or two."
	@$(PIP) --editable .
	@$(BIN)/python -m compileall -q platform
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Flowmill and its development tools into $(VENV)."
	@$(PIP) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
