PYTHON ?= python3
BIN := .venv/bin

.PHONY: app demo test lint

app: .venv/.app
	$(BIN)/squarely app

demo: .venv/.base
	$(BIN)/squarely fit examples/cars.csv --at 0 --at 3

test: .venv/.test
	$(BIN)/pytest -q -n 2

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

# One environment for each extra: .venv/.app, .venv/.test, .venv/.lint, .venv/.bench
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
