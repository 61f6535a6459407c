PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LINKS := build/types/shiftsweep/__init__.py
FOLDERS := sweeps trainables analysis infra

.PHONY: setup demo test test-slow test-cluster test-gpu bench check-gpu lint format schema pins

setup: $(READY)

$(READY): pyproject.toml requirements.txt | $(LINKS)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	echo $(CURDIR)/build/types > $$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/shiftsweep-links.pth
	touch $@

demo: $(READY)
	$(BIN)/shiftsweep demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# ONLY=short is the part that CI runs.
test-slow: $(READY)
	$(BIN)/pytest --numprocesses 2 --maxschedchunk 1 -m "slow$(if $(ONLY), and not long)"

# As root, with PostgreSQL and SeaweedFS on the path. ONLY=short is the part that CI runs.
test-cluster: $(READY) build/cluster
	PYTHONPATH=$(CURDIR)/build/cluster unshare --net $(BIN)/pytest tests/cluster -m "$(ONLY)"

# Apart from .venv, as every Ray starts more slowly where its dashboard's libraries are installed.
build/cluster: requirements-cluster.txt | $(READY)
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ --requirement $<

bench: $(READY)
	for name in speed start_up busy worker_memory; do $(BIN)/python benchmarks/$$name.py || exit; done

# These two run with whatever Python has torch, and install nothing.
check-gpu: $(LINKS)
	PYTHONPATH=build/types $(PYTHON) benchmarks/gpu_checks.py
	PYTHONPATH=build/types $(PYTHON) benchmarks/gpu.py

test-gpu: $(LINKS)
	PYTHONPATH=build/types $(PYTHON) -m pytest tests/gpu

# mypy and editors cannot follow the package's folder mapping, so `make setup` puts links on the path.
$(LINKS):
	mkdir -p $(@D)
	for path in $(FOLDERS) namespace/py.typed namespace/__init__.py; do ln -sf ../../../$$path $(@D); done

lint: $(READY) $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/types $(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schema: $(READY)
	$(BIN)/python -m shiftsweep.sweeps.commands.schema > sweeps/recipes/sweep.schema.json

# Records what .venv holds. A build tag such as +cpu is dropped, so that the pins install anywhere.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > requirements.txt
