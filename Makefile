PYTHON ?= python3
BIN := .venv/bin
# With the variables of a sourced ROS, the environment's own ROS wheels would mix with that distribution.
unexport PYTHONPATH AMENT_PREFIX_PATH LD_LIBRARY_PATH RMW_IMPLEMENTATION ROS_DISTRO
HUMBLE ?= build/humble
WORKERS ?= $(shell nproc)
# A file stays on one worker, since its tests share nodes and bundles.
PARALLEL := -n $(WORKERS) --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# It measures the lag of a node that has the cores to itself.
SOAK := test/ros/test_soak.py

.PHONY: demo gpu-report quick test test-humble lint setup

demo: setup
	$(BIN)/purse demo

quick: setup
	$(BIN)/pytest $(PARALLEL) -m "not slow" --ignore test/ros --ignore test/training

# ROS's launch tools find the node by the prefix, and its script finds Python by the path.
test: setup
	AMENT_PREFIX_PATH="$(CURDIR)/.venv" PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest $(PARALLEL) --ignore $(SOAK)
	$(BIN)/pytest $(SOAK)

test-humble:
	test/humble/install.sh "$(HUMBLE)"
	test/humble/run.sh "$(HUMBLE)"

gpu-report:
	bash -o pipefail -c 'test/gpu_report.sh $(or $(wildcard $(BIN)/python),$(PYTHON)) | tee gpu_report.md'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/.installed

.venv/.installed: pyproject.toml requirements.txt setup.py CMakeLists.txt package.xml \
		$(wildcard msg/* srv/* include/*/* launch/*.py config/* scripts/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_OPTIONS) torch==2.13.0 --editable ".[ros,sdp,dev]"
	touch $@
