PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PROTOC := $(BIN)/python -m grpc_tools.protoc -I proto proto/fedmtl_proto/*.proto

.PHONY: demo test test-slow test-kubernetes test-windows lint stubs bench bytecode

demo: $(VENV)/.product
	$(BIN)/fedmtl demo

test: bytecode
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal -m "not slow"

test-slow: bytecode
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -rs -n 3 --dist loadgroup -m slow

test-kubernetes test-windows: test-%: $(VENV)/.dev
	.ci/$*

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@fresh=$$(mktemp -d) && $(PROTOC) --python_out=$$fresh --pyi_out=$$fresh && \
	for stub in $$(ls $$fresh/fedmtl_proto); do \
	  cmp $$fresh/fedmtl_proto/$$stub proto/fedmtl_proto/$$stub || \
	    { echo "The stubs are stale: run make stubs"; exit 1; }; \
	done; rm -r $$fresh

stubs: $(VENV)/.dev
	$(PROTOC) --python_out=proto --pyi_out=proto

bench: bytecode
	$(BIN)/python -m benchmarks $(ONLY)

# As an install would. Where Python may not write it, each process would compile fedmtl again.
bytecode: $(VENV)/.dev
	$(BIN)/python -m compileall -q api client common proto server

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.product
