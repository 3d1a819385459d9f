PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lowest

demo: .venv/installed
	$(BIN)/snapcube demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The commands, every format and the export, with each dependency at the lowest version that pyproject.toml admits.
# `make lowest TORCH=2.13.0` takes that PyTorch in place of the lowest.
LOWEST := build/lowest
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE -e '$(if $(TORCH),s/"torch>=.*"/"torch>=$(TORCH)"/)' -e 's/^ +"(.+)>=(.+)",$$/\1==\2/p' pyproject.toml > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --requirement $(LOWEST)/pins.txt --editable ".[test]"
	$(LOWEST)/bin/pytest tests/cli tests/files tests/reconstruction/test_export.py

# The PyTorch that the figures in docs/ were measured with. pyproject.toml admits others.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable .
	touch $@

.venv/installed-test: .venv/installed
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@
