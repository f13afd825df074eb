PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/counterflow demo $(ARGS)

# A third worker uses the time that the others wait for a browser, a process or a shared fixture.
# Idle BLAS threads would spin on another's core, and glibc would hand each large tensor back to the system.
# Many tests start a process, which without bytecode would compile the package again.
# Files keep their order, so that a package's fixtures are set up once in each worker.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1000000000 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 counterflow
	$(BIN)/lint-imports
	node_modules/.bin/eslint --max-warnings 0 service/dashboard

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

# PyTorch goes first and alone, so that a build installed beforehand, or offered locally, is the one kept.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) $$(grep '^torch==' constraints.txt)
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
