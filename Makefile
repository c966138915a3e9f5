PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint chaos gpu-check dist services services-stop

demo: install
	$(BIN)/stream-tta demo

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev,robustbench]'
	$(BIN)/python -m pip install --no-deps robustbench==1.1.1
	touch $@

test: lint
	$(BIN)/python scripts/system_packages.py --unless-docker --browser
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

chaos: install
	$(BIN)/python scripts/system_packages.py --browser
	$(BIN)/pytest --full tests/test_chaos.py tests/test_package.py tests/test_methods_on_kafka.py tests/test_robustbench.py
	$(BIN)/pytest -p conftest -s benchmarks

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py

dist: install
	$(BIN)/python -m build --no-isolation

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

services:
	$(PYTHON) scripts/system_packages.py
	$(PYTHON) scripts/services.py start

services-stop:
	$(PYTHON) scripts/services.py stop
