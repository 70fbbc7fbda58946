PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
NODE_PACKAGES := tests/mcp/node_modules/.package-lock.json tests/js/node_modules/.package-lock.json benchmarks/node_modules/.package-lock.json
QUICK := $(addprefix tests/,protocol interrupts dialects agent runtime durable policy rules release/test_api.py)
# These start processes, wait for a lease or a retry, or try thousands of inputs or very large ones.
NOT_QUICK := $(addprefix protocol/test_,against_the_client exact_numbers reading stream_state) \
	$(addprefix runtime/test_,crashes properties replays) $(addprefix durable/test_,clients command rejoin replicas sources takeover) \
	$(addprefix durable/test_,decisions_command large_snapshots trail_on_postgres webhooks) \
	$(addprefix policy/test_,durable_in_process served server) rules/test_machine
AT_THE_FLOORS := tests/release/test_approval.py tests/stores $(addprefix tests/server/test_,access.py shutdown.py transport.py)

.PHONY: serve quick test floors lint format schemas api lock bench stress

serve: .venv/.core
	$(BIN)/agui serve $(ARGS)

quick: lint
	$(BIN)/pytest -q $(QUICK) $(NOT_QUICK:%=--ignore tests/%.py) $(ARGS)

# Without npm, the tests that drive real clients skip and say why.
test: .venv/.dev $(if $(shell command -v npm),$(NODE_PACKAGES))
	$(BIN)/pytest -n 2 --dist loadfile -ra $(ARGS)

# The oldest versions that pyproject.toml allows, in an environment of their own.
floors: $(BIN)/python
	$(PYTHON) -m venv --clear .cache/floors
	$(BIN)/python tests/release/floors.py > .cache/floors/floors.txt
	.cache/floors/bin/python -m pip install --quiet --disable-pip-version-check --constraint .cache/floors/floors.txt \
		--editable '.[postgres,redis]' fastapi $(shell grep -E '^(httpx|pytest|pytest-asyncio|pytest-timeout)==' constraints.txt)
	.cache/floors/bin/pytest -ra $(or $(ARGS),$(AT_THE_FLOORS))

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

api: .venv/.dev
	$(BIN)/python tests/release/surface.py > .venv/api.txt
	mv .venv/api.txt tests/release/api.txt

bench: .venv/.dev benchmarks/node_modules/.package-lock.json
	$(BIN)/python -m benchmarks $(ARGS)

stress: .venv/.dev
	$(BIN)/python -m benchmarks.stress $(ARGS)
	$(BIN)/python -m benchmarks.fuzz
	AGUI_TEST_RULES_EXAMPLES=600 AGUI_TEST_RULES_SEED=$$(date +%s) $(BIN)/pytest tests/rules/test_machine.py
	AGUI_TEST_HISTORIES_ROUNDS=4 AGUI_TEST_HISTORIES_SEED=$$(date +%s) $(BIN)/pytest -s tests/stress/test_histories.py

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

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci
