# Needs only Python 3.10+ and make. Everything is installed into $(VENV).
#
#   make demo    install the tool, and show the migration of examples/legacy
#   make check   run the linters, the type checker and every test
#   make quick   the same, without the tests that run a framework
#   make docs    regenerate docs/rules.md
#   make signatures   record what the installed frameworks do with each dtype
#   make bench   measure the tool beside its peers [BENCH_FLAGS="--help"]
#   make generated   migrate 500 generated programs, and run them [GENERATED_FLAGS="--help"]
#   make generated-torch   fix 300 generated PyTorch programs, and run them [GENERATED_FLAGS="--help"]
#   make bench-fixes CLONES=DIR   count the maintainers' fixes whose fault is found
#   make bench-runtime   measure what diagnose finds, and what it and verify cost
#   make bench-enable   take float32 programs and library models to mixed precision
#   make bench-dtypes   measure the dtype analysis on real libraries [BENCH_FLAGS="--help"]

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup

.PHONY: demo install install-dev lint check quick docs signatures generated generated-torch bench bench-dtypes bench-fixes bench-runtime bench-enable

# --diff exits with 1 when there is something to change, which is what the demo expects.
demo: install
	@$(BIN)/precision-lint --diff examples/legacy; test $$? -eq 1

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable ".[dev]"
	@touch $@ $(VENV)/.installed

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict precision_lint rules codemods
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry precision_lint rules codemods

# The tests build their TensorFlow, JAX and PyTorch environments on first use, in the user's cache.
check: lint
	$(PYTEST) $(PYTEST_FLAGS)

quick: lint
	$(PYTEST) -m "not tensorflow" $(PYTEST_FLAGS)

docs: install-dev
	PYTHONPATH=tests $(BIN)/python docs/generate_rules.py

signatures: install
	$(BIN)/python tests/signatures/generate.py

bench: install-dev
	$(BIN)/python benchmarks/run.py $(BENCH_FLAGS)

generated: install-dev
	PYTHONPATH=tests $(BIN)/python -m generated $(GENERATED_FLAGS)

generated-torch: install-dev
	PYTHONPATH=tests $(BIN)/python -m generated.pytorch $(GENERATED_FLAGS)

bench-dtypes: install-dev
	$(BIN)/python benchmarks/dtypes/run.py ops $(BENCH_FLAGS)
	$(BIN)/python benchmarks/dtypes/run.py agreement $(BENCH_FLAGS)
	$(BIN)/python benchmarks/dtypes/run.py casts $(BENCH_FLAGS)

bench-fixes: install-dev
	$(BIN)/python benchmarks/real_fixes/run.py $(CLONES) $(BENCH_FLAGS)

bench-runtime: install-dev
	$(BIN)/python benchmarks/runtime.py planted $(BENCH_FLAGS)
	$(BIN)/python benchmarks/runtime.py cost $(BENCH_FLAGS)

bench-enable: install-dev
	$(BIN)/python benchmarks/dtypes/run.py enable $(BENCH_FLAGS)

include verify.mk
