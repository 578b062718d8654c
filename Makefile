PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench bench-compare

demo: $(VENV)/.installed
	$(BIN)/streamrobust demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q streamrobust
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy streamrobust
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	rm -rf build/docs docs/api/generated
	$(BIN)/python -m sphinx --fail-on-warning --quiet docs/api build/docs
	@echo "Open build/docs/index.html"

bench: $(VENV)/.installed-dev
	$(BIN)/python bench/run.py --page docs/benchmarks.md $(if $(DATA),--data "$(DATA)")

bench-compare: $(VENV)/.installed-dev
	$(BIN)/python bench/against.py "$(or $(BASE),HEAD)"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[docs]'
	touch $@ $(VENV)/.installed
