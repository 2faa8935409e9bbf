PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund --prefix .agents
AGENTS := @zed-industries/codex-acp@0.16.0 @qwen-code/sdk@0.1.14

.PHONY: up demo test lint bench install agents

# Pass options with ARGS, as in: make up ARGS="--workers 2 --flower"
up: .venv/.installed
	@exec $(BIN)/midflight up $(ARGS)

demo: .venv/.installed
	@exec $(BIN)/midflight demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs redis-server, PostgreSQL and Node.js. Choose parts with ARGS="--only latency streaming".
bench: install
	$(NPM_INSTALL) @sandbox-agent/cli@0.4.2
	$(BIN)/python -m benchmarks $(ARGS)

install: .venv/.installed-dev

# Third-party programs that some tests drive. Needs Node.js.
agents:
	$(NPM_INSTALL) $(AGENTS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "midflight needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev,claude,codex]'
	@touch .venv/.installed $@
