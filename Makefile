PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow test-gpu lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/analepsis setup models
	touch $@

demo: install
	$(BIN)/analepsis demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The tests of a server under load measure time, so they run alone.
test-slow: install
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadgroup --ignore tests/serve/test_operating.py
	$(BIN)/pytest -m slow tests/serve/test_operating.py

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
