PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lab

demo: .venv/installed
	$(BIN)/recnb run --params demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude figures .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lab: .venv/installed
	$(BIN)/jupyter lab notebooks/tour.ipynb

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
