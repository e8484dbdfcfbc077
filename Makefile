PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install
LOWEST_TESTS ?= @tests/lowest.txt
UV := .venv-uv/bin/uv

.PHONY: demo test test-lowest lint docs

demo: .venv/installed
	$(BIN)/taskwise demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

# Old libraries call deprecated parts of their own, newer, dependencies. numba's cache holds the
# code of one numba release at a time.
test-lowest: .venv-lowest/installed
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/numba .venv-lowest/bin/pytest -p no:cacheprovider \
		-W ignore::DeprecationWarning -W ignore::PendingDeprecationWarning $(LOWEST_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --editable '.[dev]'
	touch $@

# Each dependency that users get, at the lowest version that pyproject.toml allows.
.venv-lowest/installed: pyproject.toml .venv-uv/installed
	$(UV) venv --quiet --clear --python .venv-uv .venv-lowest
	$(UV) pip compile --quiet --python .venv-lowest --resolution lowest-direct --extra dask \
		--output-file .venv-lowest/versions.txt pyproject.toml
	$(UV) pip install --quiet --python .venv-lowest --constraint .venv-lowest/versions.txt \
		--editable '.[test]'
	touch $@

.venv-uv/installed:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet 'uv>=0.8'
	touch $@
