PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests are run against. To use another: make test TORCH=torch
TORCH ?= torch==2.13.0

.PHONY: demo test test-all test-trackers test-oldest test-gpu lint bench fuzz samples clean

# One marker file per extra, so that each target installs only what it needs, once.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/.demo
	rm -rf runs/demo
	@PATH="$(abspath $(BIN)):$$PATH" sample_runs/demo runs/demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -m "not slow and not backends and not trackers"

# TensorFlow gets an environment of its own: once installed, it slows every import of Keras.
test-all: test
	$(BIN)/python -m pytest -m slow
	$(MAKE) VENV=$(VENV)-backends $(VENV)-backends/.backends
	$(VENV)-backends/bin/python -m pytest -m backends tests/collectors/test_keras_backends.py
	$(MAKE) test-trackers

# So do the trackers: once installed, Hugging Face and Lightning may log to them unasked. They need no torch.
$(VENV)-trackers/ready: pyproject.toml
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable ".[trackers]"
	touch $@

test-trackers: $(VENV)-trackers/ready
	$(VENV)-trackers/bin/python -m pytest -m trackers tests/reporting/readers/test_real_trackers.py

# Every minimum in pyproject.toml, pinned exactly.
$(VENV)-oldest/ready: pyproject.toml tests/oldest.py
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "$(TORCH)"
	$(@D)/bin/python -m tests.oldest > $(@D)/pins.txt
	$(@D)/bin/python -m pip install --quiet --requirement $(@D)/pins.txt --editable ".[test]"
	touch $@

# Transformers 4.46 cannot load its own checkpoints under the weights-only default of torch 2.6 and later.
# test_install.py is left out, since it installs the newest releases whatever this environment holds.
test-oldest: $(VENV)-oldest/ready
	TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 $(VENV)-oldest/bin/python -m pytest -m "not backends and not trackers" \
		--ignore tests/test_install.py $(ONLY)

# Plain torch keeps the build that is installed, and otherwise takes pip's CUDA build.
test-gpu: TORCH = torch
test-gpu: $(VENV)/.test
	$(BIN)/python -m tests.gpu

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(VENV)-peers/ready: Makefile
	$(PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/python -m pip install --quiet "$(TORCH)"
	$(VENV)-peers/bin/python -m pip install --quiet trackio wandb tensorboard aim dvclive mlflow traceml-ai
	touch $@

bench: $(VENV)/.test $(VENV)-peers/ready
	PEERS_PYTHON=$(VENV)-peers/bin/python $(BIN)/python -m tests.benchmarks $(ONLY)

fuzz: $(VENV)/.test
	$(BIN)/python -m tests.fuzz --seconds $(or $(SECONDS),60) $(ONLY)

samples: $(VENV)/.test
	PATH="$(abspath $(BIN)):$$PATH" sample_runs/regenerate

clean:
	rm -rf $(VENV) $(VENV)-* runs
