# make serve [MODEL=name-or-folder] [ARGS='--port 9000']    make test [ARGS='-k name']    make lint    make clean
# make test-vllm runs real vLLM on a CPU, in .venv-vllm. Its parts are test-vllm-cpu and test-vllm-pinned.
# make test-long runs the tests that are too slow for make test.
# make test-clients runs real clients, each installed apart in .venv-clients. It needs npm.
# make soak [ARGS=schemas] holds a server under load and through faults: see docs/soak.md.
# make fuzz runs four fuzzers in turn, each for FUZZ_SECONDS. One is fuzz-schemas, -patterns, -calls or -routes.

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

VLLM_VENV := .venv-vllm
VLLM_INSTALL := $(VLLM_VENV)/bin/python -m pip install --disable-pip-version-check --quiet --no-compile --no-warn-conflicts
# Its gigabytes of Python are compiled only as they are imported, so that must be kept for the next process.
VLLM_PYTEST := PYTHONDONTWRITEBYTECODE= $(VLLM_VENV)/bin/pytest --engine vllm
VLLM_SHORT_TESTS := tests/models/test_engines.py $(addprefix tests/on_vllm/,test_faults.py test_flags.py test_operating.py)
# Those that start a vLLM of their own come first, before the shared ones take up memory.
VLLM_TESTS := tests/on_vllm/test_modes.py tests/on_vllm/test_process.py $(VLLM_SHORT_TESTS)
VLLM_TESTS += tests/models/test_real_models.py tests/server/test_real_model.py

CLIENTS := .venv-clients
CLIENT_NEEDS := $(wildcard tests/clients/*/requirements.txt tests/clients/*/package.json)
CLIENT_TESTS := tests/clients $(addprefix tests/server/,test_anthropic.py test_gemini.py test_responses.py)
CLIENT_TESTS += $(addprefix tests/server/,test_every_api.py test_real_responses.py with_mcp)

FUZZ_SECONDS ?= 600
GUIDED := fuzz-schemas fuzz-patterns fuzz-calls
# schemathesis needs an older jsonschema-rs than ours, so it lives apart.
FUZZ_VENV := .venv-fuzz
FUZZ_PYTHON := PYTHONPATH=tests:tests/models NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/fuzz/kernels $(BIN)/python

.PHONY: fuzz fuzz-routes $(GUIDED)
.PHONY: serve soak test test-long test-clients test-vllm test-vllm-cpu test-vllm-pinned test-vllm-short lint clean

serve: $(VENV)/has-runtime $(LINKS)
	@$(BIN)/strictcall serve $(MODEL) $(ARGS)

test: $(VENV)/has-dev $(LINKS)
	$(BIN)/pytest $(ARGS)

soak: $(VENV)/has-dev $(LINKS)
	$(BIN)/strictcall bench soak $(ARGS)

test-long: $(VENV)/has-dev $(LINKS)
	$(BIN)/pytest -m long $(ARGS)

test-clients: $(VENV)/has-dev $(LINKS) $(CLIENT_NEEDS:tests/clients/%=$(CLIENTS)/%)
	TEST_CLIENTS=$(CLIENTS) $(BIN)/pytest $(CLIENT_TESTS) $(ARGS)

test-vllm: test-vllm-cpu test-vllm-pinned

test-vllm-short: $(VLLM_VENV)/has-strictcall
	$(VLLM_PYTEST) $(VLLM_SHORT_TESTS) $(ARGS)

test-vllm-cpu: $(VLLM_VENV)/has-strictcall
	$(VLLM_PYTEST) $(VLLM_TESTS) $(ARGS)

test-vllm-pinned: $(VLLM_VENV)/has-strictcall $(VLLM_VENV)/has-pinned
	PYTHONPATH=$(abspath $(VLLM_VENV))/pinned TEST_VLLM_FLAGS=--async-scheduling $(VLLM_PYTEST) $(VLLM_TESTS) $(ARGS)

fuzz: $(GUIDED) fuzz-routes

$(GUIDED): fuzz-%: $(VENV)/has-fuzz $(LINKS)
	@mkdir -p build/fuzz/$*
	$(FUZZ_PYTHON) tests/fuzz/guided.py $* -max_total_time=$(FUZZ_SECONDS) -timeout=30 -rss_limit_mb=3000 \
		-max_len=16384 -print_final_stats=1 -artifact_prefix=build/fuzz/$*- $(or $(ARGS),build/fuzz/$*)

fuzz-routes: $(VENV)/has-dev $(LINKS) $(FUZZ_VENV)/has-schemathesis
	$(FUZZ_PYTHON) tests/fuzz/fuzz_routes.py $(FUZZ_VENV)/bin/schemathesis --max-time $(FUZZ_SECONDS) $(ARGS)

lint: $(VENV)/has-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix --package strictcall.,$(FOLDERS))

clean:
	rm -rf $(VENV) $(VLLM_VENV) $(CLIENTS) $(FUZZ_VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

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

$(VENV)/has-fuzz: $(VENV)/has-dev
	$(INSTALL) $(EDITABLE) '.[fuzz]'
	@touch $@

$(FUZZ_VENV)/has-schemathesis:
	$(PYTHON) -m venv $(FUZZ_VENV)
	$(FUZZ_VENV)/bin/python -m pip install --disable-pip-version-check --quiet 'schemathesis>=4.32,<5' numpy
	@touch $@

$(LINKS): $(VENV)/has-runtime
	$(INSTALL) --quiet --no-deps $(EDITABLE) .
	@rm -f build/links-* && touch $@

$(CLIENTS)/%/requirements.txt: tests/clients/%/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --disable-pip-version-check --quiet --no-compile --requirement $<
	@cp $< $@

$(CLIENTS)/%/package.json: tests/clients/%/package.json
	@mkdir -p $(@D) && cp $< $@
	npm install --prefix $(@D) --no-audit --no-fund || (rm $@ && false)

$(VLLM_VENV)/has-vllm: tests/on_vllm/install.py
	$(PYTHON) -m venv $(VLLM_VENV)
	$(VLLM_INSTALL) --no-deps --no-index torch==2.13.0+cpu 2>/dev/null \
	|| $(VLLM_INSTALL) --no-deps --index-url https://download.pytorch.org/whl/cpu torch==2.13.0+cpu
	$(VLLM_VENV)/bin/python tests/on_vllm/install.py cpu
	@touch $@

# The folders change when files come or go.
$(VLLM_VENV)/has-strictcall: $(VLLM_VENV)/has-vllm pyproject.toml $(shell find $(FOLDERS) -type d -not -name __pycache__)
	$(VLLM_INSTALL) $(EDITABLE) . pytest anthropic google-genai
	@touch $@

$(VLLM_VENV)/has-pinned: $(VLLM_VENV)/has-vllm tests/on_vllm/missing_kernels.py
	$(VLLM_VENV)/bin/python tests/on_vllm/install.py pinned
	@touch $@
