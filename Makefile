# The benchmarks' peers include CatBoost and ONNX Runtime, which have no build for Python 3.15 yet.
PYTHON ?= $(if $(filter bench%,$(MAKECMDGOALS)),python3.14,python3)
VERSION := $(shell $(PYTHON) -c "import sys; v = sys.version_info[:2]; v < (3, 14) or print('%d.%d' % v)")
ifeq ($(VERSION),)
$(error $(PYTHON) is not Python 3.14 or later. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.14)
endif
# If .venv was made with another Python, this one gets an environment beside it.
VENV := .venv$(if $(filter-out %/python$(VERSION),$(wildcard .venv/lib/python3.*)),-$(VERSION))
EDITABLE := --editable
SHARED ?= ../shared
BIN := $(VENV)/bin
# These variables pin OpenBLAS to older kernels, which would handicap the peers.
UNPINNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
BENCH := $(UNPINNED) $(BIN)/python -m
# orbital pins an old onnx, so it gets an environment of its own.
ORBITAL := $(VENV)/orbital

.PHONY: demo test test-quick bench bench-gpu bench-scale bench-tables bench-sql

demo: $(VENV)/has-base
	$(BIN)/clearprop demo digits

test: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -n 2

# From files to models and back, without the kernels' own tests, the GPU, clusters or the docs.
test-quick: $(VENV)/has-test
	$(BIN)/pytest -n 2 $(addprefix tests/,cli columns explain io postgres storage)

bench: $(VENV)/has-bench
	$(BENCH) benchmarks.training
	$(BENCH) benchmarks.prediction
	$(BENCH) benchmarks.process
	$(BENCH) benchmarks.explain
	$(BENCH) benchmarks.interfaces
	$(BENCH) benchmarks.mlp $(SHARED)
	$(BENCH) benchmarks.search $(SHARED)
	$(BENCH) benchmarks.scaling $(SHARED)

# These start their own PostgreSQL server, with the helpers in tests/.
bench-sql: $(VENV)/has-test $(ORBITAL)/installed
	PYTHONPATH=tests $(UNPINNED) $(ORBITAL)/bin/python -m benchmarks.sql $(SHARED)
	PYTHONPATH=tests $(BENCH) benchmarks.exports $(SHARED)

# It needs an NVIDIA GPU, and a PyTorch built for CUDA.
bench-gpu: $(VENV)/has-bench-gpu
	$(BENCH) benchmarks.gpu $(SHARED)

bench-scale: $(VENV)/has-test
	$(BENCH) benchmarks.streaming
	$(BENCH) benchmarks.cluster

bench-tables: $(VENV)/has-bench
	$(BENCH) benchmarks.tables $(SHARED)
	$(BENCH) benchmarks.serving $(SHARED)
	$(BENCH) benchmarks.fitting

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(ORBITAL)/installed: pyproject.toml
	$(PYTHON) -m venv $(ORBITAL)
	$(ORBITAL)/bin/python -m pip install --quiet --editable ".[bench-sql]"
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(EDITABLE) ".$(filter-out [base],[$*])"
	touch $@
