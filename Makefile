PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := python/rowdeal/_core.abi3.so
SEAWEEDFS := $(VENV)/seaweedfs
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)

export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: build demo test test-integration test-all lint bench wheel dist clean

# An installed wheel has its bytecode too. Without it, the command takes twice as long to start.
build: $(NATIVE)
	$(BIN)/python -m compileall -q python

demo: build
	rm -rf demo
	$(BIN)/python -m benches.generate demo/corpus
	$(BIN)/rowdeal shuffle demo/corpus -o demo/shuffled --seed 1 --memory 8M
	$(BIN)/rowdeal verify demo/shuffled --against demo/corpus

test: build $(VENV)/has-test
	cargo test --locked -p rowdeal-core
	$(BIN)/pytest --ignore tests/integration

# Real torch, MPI, Kosh, Dask and an S3 server, on loopback. A skipped test fails the run.
test-integration: build $(VENV)/has-test-all $(SEAWEEDFS)/bin/weed
	PATH="$(abspath $(SEAWEEDFS)/bin):$$PATH" $(BIN)/pytest --no-skips tests/integration

test-all: test test-integration

lint: $(VENV)/has-lint
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# For example: make bench BENCH="-k B_lines --rounds 5"
bench: build $(VENV)/has-bench
	$(BIN)/pytest benches $(BENCH)

wheel: $(VENV)/ready
	rm -rf dist
	$(BIN)/maturin build --release --locked --strip --out dist

dist: wheel
	$(BIN)/maturin sdist --out dist

clean:
	rm -rf $(VENV) $(NATIVE) target dist demo .bench

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --group build
	touch $@

$(VENV)/has-%: $(VENV)/ready
	$(BIN)/pip install --quiet --group $*
	touch $@

$(SEAWEEDFS)/bin/weed: | $(VENV)/ready
	micromamba create --quiet --yes --prefix $(abspath $(SEAWEEDFS)) --channel conda-forge seaweedfs

$(NATIVE): $(VENV)/ready $(RUST_SOURCES)
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --locked
	touch $@
