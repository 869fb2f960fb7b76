PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-real lint

demo: .venv/installed
	$(BIN)/hs-hub classify "Che bella giornata"

test: .venv/installed
	$(BIN)/pytest

test-real: .venv/installed
	$(BIN)/pytest -m real

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
