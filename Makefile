ifeq ($(OS),Windows_NT)
PYTHON ?= py
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: run test lint test-peer test-system bench

run: .venv/.installed
	$(BIN)/numbagrad train

test: .venv/.dev
	$(BIN)/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compares values and gradients with PyTorch's, and runs exported models on ONNX Runtime.
test-peer: .venv/.peer
	$(BIN)/pytest -q -n auto tests/peer

# Needs Debian's chromium, firefox-esr and dataset-fashion-mnist, and downloads four pretrained models.
test-system: .venv/.system
	$(BIN)/pytest -q tests/system

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# torchvision lies apart: its build may not match PyTorch's, and then transformers would fail to import.
.venv/.peer: .venv/.dev
	$(BIN)/pip install -q onnxruntime torch==2.13.0
	$(BIN)/pip install -q --no-deps --upgrade --target .venv/apart torchvision==0.28.0
	touch $@

.venv/.system: .venv/.peer
	$(BIN)/pip install -q -e ".[hub,mpi]" ipykernel marionette_driver mpich nbclient playwright scikit-image \
		tokenizers transformers
	touch $@

.venv/.bench: .venv/.peer
	$(BIN)/pip install -q jax micrograd
	touch $@
