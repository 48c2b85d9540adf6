PYTHON ?= python3
BIN := .venv/bin
export MASTHEAD_DATA ?= ../shared/data
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: install demo up down delete-cluster test test-kubernetes test-image lint golden protos constraints bench accuracy
.PHONY: release weights weights-vae weights-detector weights-paper-detector weights-classifier weights-segmenter

# Run from /, because in this directory pyenv refuses to start unless it has the version of .python-version.
.venv/.created: .python-version
	cd / && $(PYTHON) "$(CURDIR)/tools/create_venv.py" "$(CURDIR)/.venv" "$(CURDIR)/.cache/python"
	touch $@

# The base install has all that a run needs. The development set adds torch, which is several GB.
# uv does not compile bytecode by default, which slows every start where Python cannot write it.
.venv/.base: .venv/.created pyproject.toml constraints.txt
	$(INSTALL) --compile-bytecode --editable .
	$(BIN)/python -m compileall -q masthead shared services
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/.local: .venv/.base
	$(INSTALL) --editable '.[local]'
	touch $@

install: .venv/.base

up down delete-cluster: .venv/.local
	$(BIN)/python -m masthead_loadtest.local_cluster $@

weights: weights-vae weights-detector weights-paper-detector weights-classifier weights-segmenter

# On one thread, so that the weights do not depend on the number of cores.
weights-vae: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python tools/train_bundled_vae.py compact
	OMP_NUM_THREADS=1 $(BIN)/python tools/train_bundled_vae.py paper

# The detectors resume from the checkpoints in .cache/detector, where phase-1 is the model that omits two flights.
weights-detector weights-paper-detector weights-classifier weights-segmenter: weights-%: .venv/.dev .cache/detector/stills/annotations.json .cache/detector/masks/.done
	OMP_NUM_THREADS=1 $(BIN)/python -m masthead_detector.training.bundled $* $(MASTHEAD_DATA) .cache/detector

.cache/detector/stills/annotations.json: | .venv/.dev
	$(BIN)/masthead simulate --stills 200 --out $(@D) --overwrite

.cache/detector/masks/.done: | .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m masthead_detector.training.bundled masks $(MASTHEAD_DATA) .cache/detector
	touch $@

# For example: make accuracy ARGS="tracking --held-out-model DIR"
accuracy: .venv/.base
	@$(BIN)/python -m masthead_loadtest.accuracy $(ARGS)

demo: .venv/.base
	@echo "This flight is SIMULATED. For your own: $(BIN)/masthead run VIDEO --out out"
	test -f out/simulated/flight.mp4 || $(BIN)/masthead simulate --out out/simulated
	$(BIN)/masthead run out/simulated/flight.mp4 --out out/demo --overwrite

# SECTIONS="minute start" runs only those.
bench: .venv/.dev
	$(BIN)/python -m masthead_loadtest.benchmarks $(SECTIONS)

# For example: make release REGISTRY=registry.example.org/team ARGS="--engine podman --no-gpu"
release: .venv/.local
	$(BIN)/python tools/release.py "$(REGISTRY)" $(ARGS)

protos: .venv/.dev
	$(BIN)/python tools/generate_messages.py

# Pins the latest release of every dependency, including the CUDA packages that torch needs on Linux.
constraints: .venv/.created
	printf 'pip\nuv\n' | $(BIN)/uv pip compile --quiet pyproject.toml - --extra dev --upgrade \
		--python-platform x86_64-manylinux_2_28 --no-header --no-annotate --output-file constraints.txt

# Records the golden outputs again, after an intended change of results.
golden: .venv/.base
	$(BIN)/python tests/golden/snapshots.py

test: .venv/.dev
	$(BIN)/pytest

test-kubernetes: .venv/.dev
	$(BIN)/pytest tests/integration/kubernetes/check_production.py

# As root, with buildah and mmdebstrap. IMAGE_BASE=debian:bookworm-slim pulls the base instead of making one.
test-image: .venv/.dev
	$(BIN)/pytest tests/integration/kubernetes/check_image.py

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
