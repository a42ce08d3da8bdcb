PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.15
WORKERS = auto
PYTEST = pytest -q -rfEs -n $(WORKERS) --dist worksteal $(ARGS)
# The tests start many processes, and each would compile what has changed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-quick test-lowest test-newest test-windows test-agents lint screenshots bench agents

run: $(VENV)/.runtime
	@$(BIN)/codex-browser $(ARGS)

demo: $(VENV)/.runtime
	@$(BIN)/codex-browser demo

test: $(VENV)/.dev
	$(BIN)/$(PYTEST)

# Without the tests that fuzz, kill or run real programs. The rest seldom wait, so each fills a core.
test-quick: WORKERS = $$(getconf _NPROCESSORS_ONLN)
test-quick: $(VENV)/.dev
	$(BIN)/$(PYTEST) -m 'not slow'

test-lowest: $(VENV)/.dev
	$(call test_afresh,$(OLDEST_PYTHON),lowest-direct)

test-newest: $(VENV)/.dev
	$(call test_afresh,$(NEWEST_PYTHON),highest)

# In a new environment, with that Python and that end of each dependency's range.
define test_afresh
$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(1) .venvs/$@
$(BIN)/uv pip install --quiet --compile-bytecode --python .venvs/$@ --resolution $(2) \
	--requirements pyproject.toml --extra dev --editable .
.venvs/$@/bin/$(PYTEST)
endef

# Windows Python under Wine: see docs/platforms.md.
test-windows: | $(BIN)/python
	PYTHON=$(BIN)/python tests/windows/python -m pytest -q -rfE --basetemp=C:/t \
		$(or $(ARGS),@tests/windows/tests.txt)

# The newest release of each agent against a scripted model. It needs tmux and Node 24.
NEWEST_AGENTS = codex=@openai/codex claude-code=@anthropic-ai/claude-code opencode=@opencode/cli \
	openclaw=openclaw copilot=@github/copilot gemini=@google/gemini-cli \
	pi=@earendil-works/pi-coding-agent
test-agents: $(VENV)/.dev
	@for each in $(NEWEST_AGENTS); do \
		folder=.agents/newest/$${each%%=*}; \
		npm install --silent --no-audit --no-fund --prefix $$folder $${each#*=}@latest || exit; \
		npm list --prefix $$folder | grep @; \
	done
	$(BIN)/pytest -v tests/agents/newest.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The real Claude Code and OpenCode 1 and 2, for the tests that are skipped without them.
agents:
	npm install --silent --no-audit --no-fund --no-package-lock --no-save --prefix .agents \
		@anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5
	npm install --silent --no-audit --no-fund --no-package-lock --no-save --prefix .agents/opencode2 \
		@opencode/cli@2.2.5

screenshots: $(VENV)/.dev
	$(BIN)/python -m tests.screenshots

bench: $(VENV)/.dev
	$(BIN)/python -m tests.bench $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@$(BIN)/python -m compileall -q codex_browser
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q codex_browser
	@touch $@ $(VENV)/.runtime
