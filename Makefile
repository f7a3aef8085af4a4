PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: quickstart test test-slow check benchmark schema

quickstart: .venv/installed
	$(BIN)/kflock run configs/quickstart.yaml

test: .venv/installed
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -m slow

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[bench]'
	$(BIN)/python -m benchmarks $(SUITES)

schema: .venv/installed
	$(BIN)/python -m kflock.config.schema > configs/schema.json

.venv/installed: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
