PYTHON ?= python3
BIN := .venv/bin
RUN_STAMP := .venv/run.stamp
DEV_STAMP := .venv/dev.stamp
PACKAGING := pyproject.toml setup.cfg setup.py webui/package-lock.json webui/editor/editor.js
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --only-binary :all:

.PHONY: run test lint bench packages

run: $(RUN_STAMP)
	$(BIN)/python run.py all --demo

test: packages $(DEV_STAMP)
	$(BIN)/python -m pytest -n 2

lint: $(DEV_STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: packages $(DEV_STAMP)
	$(BIN)/python -m benchmarks $(ARGS)

packages:
	scripts/system-packages.sh
	scripts/opensearch.sh

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

$(RUN_STAMP): $(PACKAGING) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(DEV_STAMP): $(PACKAGING) | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(RUN_STAMP)
