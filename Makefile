PYTHON ?= python3
VENV ?= .venv
SCENARIOS := ubuntu rocky debian
COLLECTION := build/collections/ansible_collections/gpufleet/nvidia
PINNED := tests/unit/released/interface.txt
# How many tests run at once. Those that need a lab each have their own.
WORKERS ?= 2
PYTEST_ON_LABS := $(VENV)/bin/pytest -n $(WORKERS)
PROVISION := ansible-playbook gpufleet.nvidia.provision $(ARGS)

export PATH := $(abspath $(VENV))/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/build/collections
export MOLECULE_GLOB := molecule/*/molecule.yml
# An inventory of the user's own may rely on injected facts; the tests must not.
test test-slow test-real test-versions test-windows molecule integration: export ANSIBLE_INJECT_FACT_VARS := false

.PHONY: run test test-slow test-real test-gpu test-versions test-windows lint unit integration molecule docs release-check bench setup

run: setup
ifdef INVENTORY
	$(PROVISION) -i '$(INVENTORY)'
else
	$(VENV)/bin/python -m tests.lab demo -- $(PROVISION)
endif

test: lint unit molecule integration

test-slow: setup
	$(PYTEST_ON_LABS) --dist loadgroup --no-loadscope-reorder --durations=20 \
		-m 'slow and not real_driver' tests/integration tests/lab $(ARGS)

# NVIDIA's real kernel module: compiled by DKMS, and loaded on an emulated machine.
test-real: setup
	$(PYTEST_ON_LABS) -m real_driver tests/integration $(ARGS)

# For a machine with a real GPU. It installs nothing, and needs no lab, network or root.
test-gpu:
	$(PYTHON) -B -m tests.gpu $(ARGS)

# The oldest and the newest of Python and ansible-core, each in an environment of its own. Needs micromamba.
test-versions: setup
	$(VENV)/bin/python -m tests.versions $(ARGS)

# The modules for Windows on PowerShell for Linux, then real plays in Wine. Needs micromamba.
test-windows: setup
	$(VENV)/bin/pytest tests/windows $(ARGS)

lint: setup
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/ansible-lint --offline

unit: setup
	$(VENV)/bin/pytest -n $(WORKERS) tests/unit $(ARGS)

integration: setup
	$(PYTEST_ON_LABS) --dist loadfile -m 'not slow' tests/integration tests/lab $(ARGS)

molecule: setup
	set -e; for scenario in $(or $(SCENARIO),$(SCENARIOS)); do molecule test -s $$scenario; done

release-check: $(VENV)/.release-tools
	$(VENV)/bin/python -m tools.release_check $(ARGS)

docs: setup
	$(VENV)/bin/python tools/changelog.py >CHANGELOG.md
	PYTHONPATH=build/collections $(VENV)/bin/python tools/compatibility.py >docs/compatibility.md
	PYTHONPATH=build/collections $(VENV)/bin/python tools/role_files.py
	$(VENV)/bin/python tools/role_tables.py
	PYTHONPATH=build/collections $(VENV)/bin/python tools/interface.py >build/interface.txt
	LC_ALL=C sort -u -o $(PINNED) $(PINNED) build/interface.txt

bench: setup
	$(VENV)/bin/python -m tests.bench $(ARGS)

setup: $(VENV)/.installed $(COLLECTION)/galaxy.yml

$(VENV)/.installed: requirements-dev.txt requirements.txt meta/ee-requirements.txt
	$(PYTHON) -c 'import ensurepip' || { apt-get update; apt-get install -y python3-venv; }
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r requirements-dev.txt
	touch $@

$(VENV)/.release-tools: requirements-release.txt | setup
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

# Ansible finds a collection only under ansible_collections/<namespace>/<name>.
$(COLLECTION)/galaxy.yml:
	mkdir -p $(COLLECTION)
	for part in plugins roles playbooks meta galaxy.yml; do ln -sfn ../../../../../$$part $(COLLECTION)/$$part; done
