# Each target builds the environment that it needs in .venv.
PYTHON ?= python3
CUDA ?= cuda13
SCALE ?= small
DEVICE ?= cpu
VENV := .venv
BIN := $(VENV)/bin
# Otherwise glibc returns freed memory at every step, and page faults slow PyTorch by up to half.
KEEP_MEMORY := MALLOC_TRIM_THRESHOLD_=2000000000 MALLOC_MMAP_THRESHOLD_=2000000000

.PHONY: demo docs notebooks sync-notebooks thesis test test-cupy test-gpu lint bench bench-plain bench-recording bench-training bench-cutest bench-gpu rehearse-gpu clean

demo: $(VENV)/has-demo
	$(BIN)/python examples/demo.py

docs: $(VENV)/has-docs
	$(BIN)/sphinx-build -M html docs docs/_build --fail-on-warning --quiet --fresh-env

notebooks: $(VENV)/has-notebooks
	$(BIN)/jupyter lab notebooks

sync-notebooks: $(VENV)/has-docs
	for page in docs/tutorials/*.md; do \
	  $(BIN)/jupytext --quiet --update --to ipynb $$page --output notebooks/$$(basename $$page .md).ipynb; \
	done

thesis: $(VENV)/has-demo
	$(BIN)/python -m experiments.thesis --scale $(SCALE) --device $(DEVICE)

test: $(VENV)/has-test
	$(BIN)/python -m pytest

# The real CuPy, with its kernels compiled for the CPU. It needs Linux and g++.
test-cupy: $(VENV)/has-cupy-test
	NUMOPT_NEEDS_GPU=1 $(BIN)/python -m pytest -p tests.cupy_on_cpu -k cupy

test-gpu: $(VENV)/has-gpu-test
	NUMOPT_NEEDS_GPU=1 $(BIN)/python -m pytest -k cupy --maxfail=20

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-bench bench-plain
	$(KEEP_MEMORY) $(BIN)/python benchmarks/table.py

bench-plain: $(VENV)/has-bench
	$(BIN)/python benchmarks/plain.py

bench-recording: $(VENV)/has-collections
	$(BIN)/python benchmarks/recording_coverage.py

bench-training: $(VENV)/has-bench
	$(KEEP_MEMORY) $(BIN)/python benchmarks/training.py

bench-cutest: $(VENV)/has-bench
	$(BIN)/python benchmarks/cutest.py

bench-gpu: $(VENV)/has-gpu-bench
	$(BIN)/python benchmarks/gpu.py

rehearse-gpu: $(VENV)/has-gpu-rehearsal
	PYTHONPATH=. $(BIN)/python benchmarks/gpu.py --rehearse

clean:
	rm -rf $(VENV) build docs/_build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

EXTRAS_demo := plot,data
EXTRAS_docs := plot,data,docs
EXTRAS_notebooks := plot,data,notebooks
EXTRAS_test := plot,data,test
EXTRAS_cupy-test := plot,data,test,cupy-on-cpu
EXTRAS_gpu-test := plot,data,test,$(CUDA)
EXTRAS_gpu-bench := bench,data,$(CUDA)
EXTRAS_gpu-rehearsal := bench,data,cupy-on-cpu
EXTRAS_lint := plot,lint
EXTRAS_bench := bench,data
EXTRAS_collections := collections

$(VENV)/has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS_$*)]"
	touch $@
