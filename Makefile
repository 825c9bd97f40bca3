PYTHON ?= python3
VENV ?= .venv
LINK := .collections/ansible_collections/outage/recovery

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR):$(CURDIR)/.collections
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.collections

.PHONY: setup test lint sanity pytest bench molecule sandbox system-packages

test: system-packages lint sanity pytest molecule

setup: $(VENV)/.dev $(LINK)

lint: setup
	ruff check .
	ruff format --check .
	mypy -p ansible_collections.outage.recovery.plugins
	ansible-lint

sanity: setup
	scripts/sanity

pytest: setup
	pytest -n 3

molecule: setup
	python -m tests.hosts molecule $(SCENARIO)

sandbox: setup
	python -m tests.hosts sandbox

system-packages:
	scripts/install-system-packages

bench: setup
	python -m benchmarks $(ONLY)

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'

# One stamp file for each dependency group of pyproject.toml.
$(VENV)/.dev $(VENV)/.demo: $(VENV)/.%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --quiet --group $*
	touch $@

$(LINK):
	mkdir -p $(dir $@)
	ln -sfn ../../.. $@
