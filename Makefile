PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reference wheel install

demo: install
	$(BIN)/devsim run quickstart --out results/quickstart

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/python -m docs.make_reference

wheel: install
	.ci/wheel

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
