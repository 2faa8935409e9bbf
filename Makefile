PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
AGENTS := @zed-industries/codex-acp@0.16.0 @qwen-code/sdk@0.1.14 oidc-provider@8.8.1 @agentclientprotocol/sdk@2.14.0 acpx@0.1.15 axe-core@4.14.1
PROTOCOL_TYPES := @anthropic-ai/claude-agent-sdk@0.3.358

.PHONY: up demo test test-all lint bench install agents

# Pass options with ARGS, as in: make up ARGS="--workers 2 --flower"
up: .venv/.installed
	@exec $(BIN)/midflight up $(ARGS)

demo: .venv/.installed
	@exec $(BIN)/midflight demo

# Every feature once, on SQLite and scripted programs.
test: .venv/.installed-test
	$(PYTEST) --quick $(ARGS)

# Adds PostgreSQL, the real programs, the browser, installs and chaos.
test-all: install agents
	$(PYTEST) $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs redis-server, PostgreSQL and Node.js. Choose parts with ARGS="--only latency streaming".
bench: install
	$(NPM_INSTALL) --prefix .agents @sandbox-agent/cli@0.4.2
	$(BIN)/python -m benchmarks $(ARGS)

install: .venv/.installed-dev

# Third-party programs that some tests drive. Needs Node.js.
agents:
	$(NPM_INSTALL) --prefix .agents $(AGENTS)
	$(NPM_INSTALL) --prefix .agents/types --omit=optional --legacy-peer-deps $(PROTOCOL_TYPES)
	mkdir -p .agents/typescript && cp examples/typescript/package.json .agents/typescript
	$(NPM_INSTALL) --prefix .agents/typescript

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "midflight needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[test]'
	@touch .venv/.installed $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev,claude,codex]'
	@touch .venv/.installed .venv/.installed-test $@
