# make serve [MODEL=name-or-folder] [ARGS='--port 9000']    make test [ARGS='-k name']    make lint    make clean

MODEL ?= ibm-granite/granite-4.0-350m
VENV ?= .venv
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
# A strict editable install links each file, so that mypy can follow imports. It must be redone when files come or go.
EDITABLE := --config-settings editable_mode=strict --editable
FOLDERS := benchmarks grammars models server
LINKS := build/links-$(shell find $(FOLDERS) -name '*.py' | sort | cksum | cut -d ' ' -f 1)

.PHONY: serve test lint clean

serve: $(VENV)/has-runtime $(LINKS)
	@$(BIN)/strictcall serve $(MODEL) $(ARGS)

test: $(VENV)/has-dev $(LINKS)
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/has-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(FOLDERS)

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

# On Linux, PyPI's torch brings gigabytes of CUDA. Without an NVIDIA GPU, take a wheel that pip is set up to find
# locally, or else PyTorch's CPU build. If neither is to be had, the next step takes PyPI's, which also runs on a CPU.
$(VENV)/has-python:
	$(or $(PYTHON),$(error strictcall needs Python 3.11 or newer: name one with PYTHON=/path/to/python)) -m venv $(VENV)
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		echo "No NVIDIA GPU: installing torch for the CPU"; \
		$(INSTALL) --no-deps --no-index torch 2>/dev/null \
		|| $(INSTALL) --no-deps --retries 1 --timeout 15 --index-url https://download.pytorch.org/whl/cpu torch \
		|| echo "No CPU build of torch was found: taking the default build"; \
	fi
	@touch $@

$(VENV)/has-runtime: pyproject.toml $(VENV)/has-python
	$(INSTALL) $(EDITABLE) .
	@touch $@

$(VENV)/has-dev: $(VENV)/has-runtime
	$(INSTALL) $(EDITABLE) '.[dev]'
	@touch $@

$(LINKS): $(VENV)/has-runtime
	$(INSTALL) --quiet --no-deps $(EDITABLE) .
	@rm -f build/links-* && touch $@
