PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest

.PHONY: app demo test test-oldest lint

app: .venv/.app
	$(BIN)/squarely app

demo: .venv/.base
	$(BIN)/squarely fit examples/cars.csv --at 0 --at 3

test: .venv/.test
	$(BIN)/pytest -q -n 2

# A few quick tests, with each dependency at the lower bound that pyproject.toml gives it.
test-oldest: | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install -q --python $(OLDEST) --resolution lowest-direct -e ".[app,formula,dask,sklearn]"
	$(BIN)/uv pip install -q --python $(OLDEST) pytest hypothesis
	NUMBA_CACHE_DIR=$(OLDEST)/numba $(OLDEST)/bin/pytest -q --disable-warnings tests/test_dependencies.py \
		tests/solvers/curves/test_tapes.py::test_every_function_gives_the_same_bits_on_a_tape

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
