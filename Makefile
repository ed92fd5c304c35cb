PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --editable
# The workers fill every core, so the libraries' own thread pools would only spin beside them.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 OPENCV_FOR_THREADS_NUM=1 \
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder

# uv installs no bytecode, so each process would otherwise compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint kernels test test-javascript test-all test-soak test-lowest bench

demo: .venv/.product
	$(BIN)/ghfr demo

lint: .venv/.dev node_modules/.package-lock.json
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	npm run --silent typecheck

# Otherwise each pytest worker would compile them.
kernels: .venv/.dev
	cd tests && ../$(BIN)/python -m support.compile_kernels

test: .venv/.dev
	$(MAKE) --no-print-directory --jobs 2 lint kernels test-javascript
	$(PYTEST) -m 'not slow'

test-javascript:
	npm test --silent

test-all: kernels test-javascript
	$(PYTEST) $(TESTS)

# Every test, with the long form of each repetition count and no memoization.
test-soak: kernels
	GHFR_SOAK=1 $(PYTEST) $(TESTS)

# Each dependency at the oldest version that pyproject.toml allows.
test-lowest: .venv/.product
	$(PYTHON) -m venv --clear .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[dev]'
	NUMBA_CACHE_DIR=.venv-lowest/kernels .venv-lowest/bin/pytest $(TESTS)

# Some hosts pin OpenBLAS to an old processor, which would slow whatever uses it.
bench: .venv/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/speed.py $(PARTS)

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

.venv/.python: .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet uv
	touch $@

.venv/.product: .venv/.python pyproject.toml
	$(INSTALL) .
	touch $@

.venv/.dev: .venv/.product
	$(INSTALL) '.[dev]'
	touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) '.[bench]'
	touch $@
