PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

DRILL := src/haulway/examples/drill

.PHONY: compiled demo test soak lint covered

demo: .venv/with-haulway
	$(BIN)/haulway demo

# Compiles the searches once. Otherwise each server that a test starts would begin to, and be ended first.
compiled: .venv/with-test
	$(BIN)/haulway sim $(DRILL)/site.toml $(DRILL)/tasks.csv

test: compiled
	$(BIN)/python -m pytest -n 3 --dist worksteal

soak: compiled
	$(BIN)/python -m pytest -m soak --timeout 0

# Every branch of the safety gate is taken by the gate's own tests.
covered: .venv/with-test
	$(BIN)/python -m pytest -q tests/safety --cov=haulway.safety --cov-branch --cov-fail-under=100 \
		--cov-report=term-missing:skip-covered

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-haulway: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	touch $@
