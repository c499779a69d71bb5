PYTHON ?= python3
SHARED ?= ../shared
BIN := .venv/bin
# These variables pin OpenBLAS to older kernels, which would handicap the peers.
UNPINNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
BENCH := $(UNPINNED) $(BIN)/python -m
# orbital pins an old onnx, so it gets an environment of its own.
ORBITAL := .venv/orbital

.PHONY: demo test bench bench-gpu bench-scale bench-tables bench-sql

demo: .venv/has-base
	$(BIN)/clearprop demo digits

test: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -n 2

bench: .venv/has-bench
	$(BENCH) benchmarks.training
	$(BENCH) benchmarks.prediction
	$(BENCH) benchmarks.process
	$(BENCH) benchmarks.explain
	$(BENCH) benchmarks.interfaces
	$(BENCH) benchmarks.mlp $(SHARED)
	$(BENCH) benchmarks.search $(SHARED)
	$(BENCH) benchmarks.scaling $(SHARED)

# These start their own PostgreSQL server, with the helpers in tests/.
bench-sql: .venv/has-dev $(ORBITAL)/installed
	PYTHONPATH=tests $(UNPINNED) $(ORBITAL)/bin/python -m benchmarks.sql $(SHARED)
	PYTHONPATH=tests $(BENCH) benchmarks.exports $(SHARED)

# It needs an NVIDIA GPU, and a PyTorch built for CUDA.
bench-gpu: .venv/has-bench-gpu
	$(BENCH) benchmarks.gpu $(SHARED)

bench-scale: .venv/has-dev
	$(BENCH) benchmarks.streaming
	$(BENCH) benchmarks.cluster

bench-tables: .venv/has-bench
	$(BENCH) benchmarks.tables $(SHARED)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(ORBITAL)/installed: pyproject.toml
	$(PYTHON) -m venv $(ORBITAL)
	$(ORBITAL)/bin/python -m pip install --quiet --editable ".[bench-sql]"
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(filter-out [base],[$*])"
	touch $@
