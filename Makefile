VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(or $(wildcard $(BIN)/python),python3)
PYTHONS := 3.11 3.12 3.13
READY := $(VENV)/.installed
# The published figures, and the tests that compare with them, are the CPU's.
NO_GPU := CUDA_VISIBLE_DEVICES=
# One thread for each worker. A file stays on one worker: a notebook's cells share a kernel.
# Files go in their order: xdist's own would leave those with few, long tests to the end.
PYTEST := $(NO_GPU) OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder --durations=30

.PHONY: read book test verify test-gpu test-lowest test-timm test-quickumls test-peers bench fuzz quick update long lint nbval
# nbval must come after the build, which fills the run cache.
.NOTPARALLEL:
.DEFAULT_GOAL := book

# Build _build/html/index.html from the committed chapters, running none.
read: $(READY)
	$(BIN)/harp reproduce --published

# Run every chapter and build _build/html/index.html.
book: $(READY)
	$(BIN)/harp reproduce

# Lint, and every test that needs no full build.
test: lint test-gpu
	$(PYTEST) -m "not full_build"

# The book, nbval on its cache, its pages in a browser, and the route from downloads to a book.
# The cache starts empty, unless CACHE names one to use and keep.
verify: $(READY)
	empty=$$(mktemp -d) && trap 'rm -rf "$$empty"' EXIT && \
	$(NO_GPU) HARP_CACHE="$(or $(CACHE),$$empty)" $(MAKE) book nbval
	$(PYTEST) -m full_build tests/book

# These are skipped without a GPU.
test-gpu: $(READY)
	$(BIN)/pytest -q tests/core/test_devices.py tests/ingest/test_encoders.py -k gpu

# The checks that start no kernel.
quick: lint
	$(PYTEST) -m "not slow"

# Fresh random damage to each reader's files, then a kill and a full disk at every write.
FUZZ ?= 1000
fuzz: $(READY)
	HARP_FUZZ=$(FUZZ) HARP_FAULTS=all $(PYTEST) tests/faults

# timm needs torchvision, and so another torch than the pinned one: about 6 GB, kept apart.
TIMM_VENV ?= $(VENV)/timm
test-timm:
	test -x $(TIMM_VENV)/bin/python || $(PYTHON) -m venv $(TIMM_VENV)
	$(TIMM_VENV)/bin/python -m pip install --quiet --no-compile \
		torch==2.14.1 torchvision==0.29.1 pytest -e '.[timm]'
	$(TIMM_VENV)/bin/python -c 'import timm'
	$(TIMM_VENV)/bin/python -m pytest tests/ingest/test_timm.py

# The oldest version of each dependency that pyproject.toml allows. That torch is about 5 GB.
LOWEST ?= .venv-lowest
test-lowest:
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --upgrade \
		--resolution lowest-direct -r pyproject.toml --extra encode --extra cluster
	$(LOWEST)/bin/python -m pip install --quiet --no-deps -e .
	$(LOWEST)/bin/python -m pip install --quiet hypothesis playwright pytest pytest-xdist
	$(subst $(BIN),$(LOWEST)/bin,$(PYTEST)) -m "not slow"

# QuickUMLS brings spaCy, so it is installed beside the environment. Needs micromamba.
test-quickumls: $(READY)
	$(BIN)/python -m pip install --quiet --target .venv-quickumls/lib medspacy-quickumls
	micromamba create -y -q -p ./.venv-quickumls/model -c conda-forge --no-deps \
		spacy-model-en_core_web_sm
	PYTHONPATH=.venv-quickumls/lib:.venv-quickumls/model $(BIN)/pytest tests/ingest/test_quickumls.py

# SAELens and sparsify, beside the environment. Only what their imports need, and without
# dependencies, which would bring another torch.
PEERS ?= .venv-peers
$(PEERS)/.installed: tests/fixtures/peers/requirements.txt | $(READY)
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(PEERS) -r $<
	PYTHONPATH=$(PEERS) $(BIN)/python -c 'import sae_lens, sparsify'
	touch $@

test-peers: $(PEERS)/.installed
	PYTHONPATH=$(PEERS) OMP_NUM_THREADS=1 $(BIN)/pytest tests/io/test_peers*.py \
		tests/core/test_alignment.py

# The figures of book/speed.md. Choose some with BENCH=step, a GPU with DEVICE=cuda, and name
# MeSH's table of tree numbers with MESH=FILE.
BENCH ?= step geometry epoch tokens size pursuit audit concepts encode precision
DEVICE ?= cpu
OPTIONS_step = --device $(DEVICE)
OPTIONS_precision = --device $(DEVICE)
OPTIONS_geometry = $(if $(MESH),--mesh '$(MESH)')
bench: $(addprefix bench-,$(BENCH))
bench-%: $(PEERS)/.installed
	@PYTHONPATH=$(PEERS) $(BIN)/python benchmarks/$*.py $(OPTIONS_$*)

# As `book`, and refresh the committed chapters and their results.
update: $(READY)
	$(NO_GPU) $(BIN)/harp reproduce --update

# Rerun the experiments that are too slow for every build, store their figures, and publish them.
LONG ?= number readings positive
long: $(READY)
	$(NO_GPU) $(BIN)/harp reproduce $(LONG) -p long true --out _build-long --overwrite
	commit=$$(git describe --always --dirty --exclude '*') && for name in $(LONG); do \
		gzip -9n < _build-long/results/$$name/manifest.csv > book/long/$$name.csv.gz && \
		echo "make long at commit $$commit" > book/long/$$name.txt; done
	$(NO_GPU) $(BIN)/harp reproduce $(LONG) --update

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rerun the committed chapters, and compare their outputs cell by cell.
nbval: $(READY)
	results=$$(mktemp -d) && trap 'rm -rf "$$results"' EXIT && unset HARP_UPDATE && \
	HARP_RESULTS="$$results" $(PYTEST) --nbval --nbval-current-env \
		--nbval-sanitize-with tests/nbval.cfg book/chapters/*.ipynb

# GPU=yes takes torch's CUDA build on a machine without a card, such as a cluster's login node.
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
TORCH := $(shell grep '^torch==' constraints.txt)
CPU_INDEX := https://download.pytorch.org/whl/cpu
PIP := $(BIN)/python -m pip
HAS_PIP := $(PIP) --version >/dev/null 2>&1
# This succeeds if the pinned torch is installed, or lies in a folder that pip is set to search.
HAS_TORCH := $(PIP) install --no-deps --no-index $(TORCH) >/dev/null 2>&1

# torch goes first and by its exact pin, so that no other package's range chooses the build.
# The CPU build comes from pip's own index or else, unless that is a mirror, from PyTorch's.
$(READY): pyproject.toml constraints.txt
	@$(HAS_PIP) || $(PYTHON) -c 'import sys; sys.exit(sys.version[:4] not in "$(PYTHONS)".split())' || \
		{ echo "harp-core needs one of Python $(PYTHONS), but $(PYTHON) is $$($(PYTHON) -V 2>&1)." \
			"Name another, as in: make book PYTHON=python3.12" >&2; exit 1; }
	@$(HAS_PIP) || $(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(PYTHON) cannot put pip in $(VENV), as it lacks ensurepip. On Debian or Ubuntu," \
			"install the package python3-venv. Then run make again." >&2; exit 1; }
	@$(HAS_PIP) || $(PYTHON) -m venv $(VENV)
ifeq ($(shell uname -s),Linux)
ifneq ($(GPU),yes)
	@$(HAS_TORCH) || { echo "Fetching torch's CPU build, about 200 MB, for a machine without a GPU."; \
		$(PIP) install --no-deps $(TORCH)+cpu 2>/dev/null; } || \
		$(PIP) config list | grep -q '\.index-url=' || \
		$(PIP) install --no-deps $(TORCH)+cpu --index-url $(CPU_INDEX) --retries 0 --timeout 15 || true
	@$(HAS_TORCH) || echo "The CPU build could not be had. To try again, press Ctrl-C and rerun make."
endif
	@$(HAS_TORCH) || echo "Fetching torch's CUDA build: about 3 GB, and 5 GB on disk."
endif
	$(PIP) install $(TORCH)
	@echo "Installing the other packages, which takes a few minutes."
	$(PIP) install --quiet -c constraints.txt -e '.[dev]'
	touch $@
