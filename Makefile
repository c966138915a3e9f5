PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
PYTEST := $(BIN)/python -m pytest

.PHONY: demo install lint test test-quick chaos bench field field-short gpu-check dist services services-stop
.PHONY: servers-and-browser quick-tests all-tests lowest docs

demo: install
	$(BIN)/stream-tta demo

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev,hf,onnx,robustbench]'
	$(BIN)/python -m pip install --no-deps robustbench==1.1.1
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The linters run beside the tests, which leave a core idle while they start.
test-quick: install
	$(MAKE) --no-print-directory -j 2 lint quick-tests

test: install
	$(BIN)/python scripts/system_packages.py --unless-docker --browser
	$(MAKE) --no-print-directory -j 2 lint all-tests

quick-tests:
	$(PYTEST) --numprocesses 2 --dist worksteal -m 'not server'

# Tests on servers mostly wait, so there are more processes than cores.
all-tests:
	$(PYTEST) --numprocesses 3 --dist worksteal

chaos: servers-and-browser
	$(PYTEST) --numprocesses 2 --dist worksteal --full -m 'full or lengthens'
	$(MAKE) --no-print-directory lowest

# The quick tests, on the lowest versions that pyproject.toml allows.
lowest: $(LOWEST)/installed
	$(MAKE) --no-print-directory quick-tests BIN=$(LOWEST)/bin

$(LOWEST)/installed: .venv/installed
	$(BIN)/uv venv --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --resolution lowest-direct --no-strip-extras --extra hf --extra onnx pyproject.toml > $(LOWEST)/pins.txt
	$(BIN)/uv pip install --python $(LOWEST) --overrides $(LOWEST)/pins.txt --editable '.[dev,hf,onnx,robustbench]'
	$(BIN)/uv pip install --python $(LOWEST) --no-deps robustbench==1.1.1
	touch $@

bench: servers-and-browser
	$(PYTEST) --full -p tests.conftest benchmarks --write-tables

# Both read the folder that STREAM_TTA_TEST_DATA names, and go on after a stop.
field: install
	PYTHONPATH=scripts $(BIN)/python -m benchmarks.field

field-short: install
	PYTHONPATH=scripts $(BIN)/python -m benchmarks.field --short

servers-and-browser: install
	$(BIN)/python scripts/system_packages.py --browser

# It installs nothing, since a machine with a GPU may have no network.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check

docs: install
	$(BIN)/python scripts/reference_tables.py

dist: install
	$(BIN)/python -m build --no-isolation

services:
	$(PYTHON) scripts/system_packages.py
	$(PYTHON) scripts/services.py start

services-stop:
	$(PYTHON) scripts/services.py stop
