# Every target sets up .venv first, and then only calls hmrec or a development tool.
PYTHON ?= python3
INPUT ?= input
OUTPUT ?= output
EXP ?= 005
BIN := .venv/bin
UV := .uv/bin/uv
WITH_GPU := $(if $(filter-out 0,$(GPU)),-gpu)
READY := .venv/ready$(WITH_GPU)
LOCKS := requirements.txt $(if $(WITH_GPU),requirements-gpu.txt)
COMPILE := $(UV) pip compile --quiet pyproject.toml --universal --python-version $(shell cat .python-version) --no-annotate --custom-compile-command "make lock"
FOLDERS = --input "$(INPUT)" --output "$(OUTPUT)"
NUMBERS := $(sort $(foreach file,$(wildcard exp/*/experiment.py),$(firstword $(subst _, ,$(word 2,$(subst /, ,$(file)))))))

.PHONY: help setup demo data submit test test-all lint bench gpu-check clean lock $(NUMBERS)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-10s %s\n", $$1, $$2}'
	@echo "make NNN        run an experiment: $(NUMBERS); takes INPUT=, OUTPUT= and ARGS="

setup: $(READY) ## set up .venv; GPU=1 adds TensorFlow's CUDA libraries

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet --disable-pip-version-check uv

# uv finds the Python of .python-version, or fetches it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv

$(READY): .venv/pyvenv.cfg pyproject.toml $(LOCKS) | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python .venv $(addprefix -r ,$(LOCKS)) -e .
	touch $@

demo: $(READY) ## run the main experiment on a small generated shop
	$(BIN)/hmrec generate input/demo --scale 0.02 --days 140
	$(BIN)/hmrec run 005 --input input/demo --output output/demo $(ARGS)

data: $(READY) ## download the competition's tables; ARGS=--photos adds the photos
	$(BIN)/hmrec download --input "$(INPUT)" $(ARGS)

$(NUMBERS): $(READY)
	$(BIN)/hmrec run $@ $(FOLDERS) $(ARGS)

submit: $(READY) ## check the submission of EXP=005, send it to Kaggle, and print its scores
	$(BIN)/hmrec submit "$(EXP)" $(FOLDERS) $(ARGS)

# A library's waiting threads spin, which starves the other process.
PYTEST = GOMP_SPINCOUNT=1000 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test: $(READY) ## run the tests but the slow ones, in two processes
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(READY) ## run every test
	$(PYTEST) $(ARGS)

lint: $(READY) ## run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) ## time every command beside its peers, on generated shops
	$(BIN)/python -m bench --output "$(OUTPUT)" $(ARGS)

gpu-check: $(READY) ## train briefly on the GPU, and compare with the CPU
	$(BIN)/hmrec gpu-check

clean: $(READY) ## free the cache; inputs and results stay
	$(BIN)/hmrec clean --output "$(OUTPUT)"

lock: .venv/pyvenv.cfg ## pin the latest releases of the dependencies in requirements.txt and requirements-gpu.txt
	$(COMPILE) --extra dev --extra dask --extra content --extra bench --upgrade -o requirements.txt
	$(COMPILE) --extra gpu -c requirements.txt --upgrade -o requirements-gpu.txt
