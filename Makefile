PYTHON ?= python3
VENV ?= .venv
LINK := .collections/ansible_collections/outage/recovery
REMOULADE := .cache/remoulade
OLDEST_ANSIBLE := .cache/oldest-ansible
REDIS_JOBS := .cache/redis-jobs
TABLE_FRAMEWORKS := .cache/table-frameworks
RABBITMQ := .cache/rabbitmq-4/.ready .cache/workers/.ready

export PATH := $(abspath $(VENV))/bin:$(PATH)
export PYTHONPATH := $(CURDIR):$(CURDIR)/.collections
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.collections
# The tests start the modules and hookd thousands of times. Without cached bytecode, each start compiles them.
unexport PYTHONDONTWRITEBYTECODE
# With this, which container images set, Python reads each module from Ansible's pipe one byte at a time.
unexport PYTHONUNBUFFERED

.PHONY: matrix chaos fuzz demo hookd setup test quick lint lint-python pytest-quick sanity pytest pytest-oldest bench molecule sandbox system-packages remoulade rabbitmq redis-jobs table-frameworks

# Molecule leaves a core idle, so the others run beside it, one after another, with what they still have to install.
test: system-packages
	@command -v micromamba > /dev/null || { echo "The tests need programs from conda-forge. Install micromamba." >&2; exit 1; }
	$(MAKE) --no-print-directory --jobs=2 --output-sync setup remoulade $(OLDEST_ANSIBLE)/.ready
	@echo "Running molecule beside lint, sanity and pytest. Each prints its output when it ends."
	$(MAKE) --no-print-directory --jobs=2 --output-sync molecule lint sanity pytest pytest-oldest

setup: $(VENV)/.dev $(LINK)

demo: $(VENV)/.demo $(LINK)
	@python -c 'from tests.support.postgres import find_bindir; find_bindir()' 2> /dev/null \
		|| scripts/install-system-packages postgresql
	@scripts/install-system-packages rabbitmq-server
	@python -m demo

# For each edit. It starts no server, and needs neither root nor any system package.
quick: setup
	@$(MAKE) --no-print-directory --jobs=2 --output-sync lint-python pytest-quick

lint-python: setup
	ruff check .
	ruff format --check .
	mypy -p ansible_collections.outage.recovery.plugins -p ansible_collections.outage.recovery.hookd
	mypy benchmarks demo roles/hook_daemon/files

pytest-quick: setup
	pytest -q tests/unit
	pytest -q tests/contract -k memory

lint: lint-python
	antsibull-docs lint-collection-docs --plugin-docs .
	ansible-lint

sanity: setup
	scripts/sanity

pytest: setup remoulade rabbitmq redis-jobs table-frameworks
	pytest -n 3 --dist worksteal

# The tests that depend most on Ansible's version, once more on the oldest that the collection supports.
pytest-oldest: setup $(OLDEST_ANSIBLE)/.ready
	ANSIBLE_BIN=$(abspath $(OLDEST_ANSIBLE))/bin HOST_PYTHON=$(abspath $(OLDEST_ANSIBLE))/bin/python \
		pytest -n 2 -m oldest_ansible tests/integration/playbooks

molecule: setup remoulade $(OLDEST_ANSIBLE)/.ready
	python -m tests.hosts molecule $(SCENARIO)

sandbox: setup remoulade $(OLDEST_ANSIBLE)/.ready
	python -m tests.hosts sandbox

system-packages:
	scripts/install-system-packages

hookd: $(VENV)/.demo $(LINK)
	$(if $(CONFIG),,$(error Name the configuration: make hookd CONFIG=file))
	exec python -m ansible_collections.outage.recovery.hookd --config "$$CONFIG" $(if $(CHECK),--check)

matrix: setup rabbitmq redis-jobs table-frameworks
	scripts/matrix $(ONLY)

chaos: setup rabbitmq redis-jobs table-frameworks
	python -m tests.chaos $(ARGS)

fuzz: setup $(VENV)/.fuzz
	set -e; for reader in $(or $(ONLY),$$(python -c 'from tests.fuzz.properties import WORDS; print(*WORDS)')); do \
		python -m tests.fuzz $$reader -max_total_time=$(or $(SECONDS_EACH),120); \
	done

bench: setup rabbitmq redis-jobs table-frameworks
	scripts/install-system-packages postgresql-15 postgresql-15-partman strace wrk
	python -m benchmarks $(if $(RECORD),--record) $(ONLY)

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'

# One stamp file for each dependency group of pyproject.toml.
$(VENV)/.dev $(VENV)/.demo $(VENV)/.fuzz: $(VENV)/.%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --quiet --group $*
	touch $@

remoulade: $(REMOULADE)/.ready

$(REMOULADE)/.ready: scripts/make-remoulade-venv
	scripts/make-remoulade-venv $(REMOULADE)
	touch $@

rabbitmq: $(RABBITMQ)
	scripts/install-system-packages rabbitmq-server redis-server

.cache/rabbitmq-4/.ready: scripts/install-rabbitmq-4
	scripts/install-rabbitmq-4 $(@D)
	touch $@

.cache/workers/.ready: scripts/make-remoulade-venv requirements.txt
	scripts/make-remoulade-venv $(@D) 'remoulade[rabbitmq,limits]>=7.1,<7.2' 'dramatiq[rabbitmq]>=2,<3' 'celery>=5.5,<6' \
		'redis>=5'
	touch $@

redis-jobs: $(REDIS_JOBS)/.ready
	scripts/install-system-packages redis-server ruby-sidekiq

$(REDIS_JOBS)/.ready: scripts/install-redis-jobs
	PYTHON=$(PYTHON) scripts/install-redis-jobs $(@D)
	touch $@

table-frameworks: $(TABLE_FRAMEWORKS)/.ready

$(TABLE_FRAMEWORKS)/.ready: scripts/install-table-frameworks
	scripts/install-table-frameworks $(@D)
	touch $@

$(OLDEST_ANSIBLE)/.ready: requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --quiet 'ansible-core==2.16.*' aiohttp -r requirements.txt
	touch $@

$(LINK):
	mkdir -p $(dir $@)
	ln -sfn ../../.. $@
