PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: serve test lint format schemas lock bench

serve: .venv/.core
	$(BIN)/agui serve $(ARGS)

# Without npm, the tests that drive real clients skip and say why.
test: .venv/.dev $(if $(shell command -v npm),tests/js/node_modules/.package-lock.json)
	$(BIN)/pytest -n 2 --dist loadfile -ra $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

schemas: .venv/.dev
	$(BIN)/python -m agui.conformance.schemas schemas

lock:
	$(PYTHON) -m venv --clear .cache/lock
	.cache/lock/bin/python -m pip install --quiet --editable '.[dev]'
	.cache/lock/bin/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agui needs Python 3.11 or newer; set PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.core

tests/js/node_modules/.package-lock.json: tests/js/package-lock.json
	cd tests/js && npm ci
