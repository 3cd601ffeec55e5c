PYTHON ?= python3
BIN := .venv/bin

# These start browsers, workers or clusters, or simulate a thousand studies.
SLOW := tests/explore/test_browser.py tests/robustness/test_faults.py tests/results/test_chance.py \
	$(addprefix tests/study/test_,edits.py interruptions.py plugins.py suite.py tuning.py)

.PHONY: demo test test-slow lint reference wheel install

demo: install
	$(BIN)/devsim run quickstart --out results/quickstart

test: install
	$(BIN)/pytest -n 2 $(addprefix --ignore=,$(SLOW))

test-slow: install
	$(BIN)/pytest -n 2 $(SLOW)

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
