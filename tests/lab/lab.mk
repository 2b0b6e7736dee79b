SITE ?= lab
NODES ?= 3
JOBS ?= 2
LAB := $(BIN)/python -m tests.lab

.PHONY: lab-up lab-down test-scenarios test-guest test-faults

lab-up: setup
	$(LAB) up --site $(SITE) --nodes $(NODES) $(TOPOLOGY:%=--topology %) $(KUBELET:%=--kubelet %) $(LAYOUT:%=--layout %)

lab-down: setup
	$(LAB) down --site $(SITE)

test-scenarios: setup
	$(if $(SCENARIOS),,pytest -q tests/lab)
	$(LAB) scenario --jobs $(JOBS) $(SCENARIOS)

test-guest: setup
	$(LAB) scenario --jobs 1 --guest $(SCENARIOS)

test-faults: setup
	FAULTS=all $(LAB) scenario faults moving_world
