PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
COLLECTION := .build/collections/ansible_collections/nodeops/cpu_manager

export PATH := $(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.build/collections
# OpenShift's own CRDs and other installers' files, if they lie beside the checkout.
export OPENSHIFT_CRDS ?= $(wildcard $(CURDIR)/../shared/data/openshift-crds)
export INSTALLER_NODES ?= $(wildcard $(CURDIR)/../shared/data/installers)

.PHONY: test demo setup lock generate lint bench
.PHONY: test-quick test-unit test-packaging test-differential test-sanity test-versions test-browser
.NOTPARALLEL:

test: lint test-unit test-packaging test-differential test-scenarios

# Needs no lab and no root.
test-quick: setup
	ruff check .
	mypy
	pytest -q -n 2 tests/unit tests/source tests/promises

demo: setup
	python -m tests.lab.demo

setup: .venv/.installed $(COLLECTION)

.venv/.installed: requirements/dev.txt
	@$(PYTHON) -c 'import sys, venv, ensurepip; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "Python 3.11 or newer with venv is needed (Debian: python3-venv). Name one with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	touch $@

# Ansible finds a collection by its path, so the checkout is linked in under that name.
$(COLLECTION):
	mkdir -p $@
	ln -s $(addprefix ../../../../../,galaxy.yml meta playbooks plugins roles) $@

.build/importer/.installed: requirements/importer.txt
	$(PYTHON) -m venv $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $<
	touch $@

lock: setup
	for name in dev importer; do uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
	  requirements/$$name.in -o requirements/$$name.txt; done

generate: setup
	python -m tools.generate

lint: setup
	ruff check .
	ruff format --check .
	mypy
	lint-imports
	ansible-lint --offline
	antsibull-changelog lint

test-unit: setup
	pytest -q -n 2 tests/unit tests/source tests/sequencing tests/stateful tests/promises

test-packaging: setup .build/importer/.installed
	pytest -q -n 2 --dist loadfile tests/packaging

test-sanity: setup
	python -m tools.sanity

test-versions: setup
	pytest -q tests/versions

# The report's page in a real browser. It needs Chromium on the PATH (Debian: chromium), or its path in CHROMIUM.
test-browser: setup
	pytest -q tests/browser

# Our predictions against real kubelets and the real scheduler.
test-differential: setup
	pytest -q tests/differential

# Every benchmark runs, and a missed target fails at the end.
BENCHMARKS ?= rollout fleet explain planning live_planning scheduler
bench: setup
	@status=0; for name in $(BENCHMARKS); do python -m benchmarks.$$name || status=1; done; exit $$status

include tests/lab/lab.mk
