# The everyday commands. Each installs what it lacks (on Debian) and builds what it needs.

BUILD ?= build
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
# The acceptance tests and their data, which live outside this repository.
SHARED ?= $(abspath ../shared)
# The GPU kit's Python package is built for this one too. It must have the version of the GPU machine's.
KIT_PYTHON ?= .venv-kit/bin/python

JOBS := $(shell nproc)
CTEST := KERNELC_SHARED_DIR=$(SHARED) ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)

.PHONY: build demo install test proofs test-all acceptance sanitize fuzz lint reference bench gpu-kit rehearsal everything packages clean

build: $(BUILD)/build.ninja
	cmake --build $(BUILD) --parallel $(JOBS) --target kernelc_installed kernelc-opt

demo: build
	$(BUILD)/bin/kernelc run examples/gemm.ir random:1024x1024 random:1024x1024 --fp64 int8 --check

install: build
	cmake --install $(BUILD) --prefix $(PREFIX)

test: everything .venv-torch/installed
	$(CTEST) --label-exclude 'heavy|proofs'

proofs: everything .venv/proofs-installed
	$(CTEST) --label-regex proofs --no-tests=error

acceptance: everything .venv-torch/installed
	tests/run-acceptance $(BUILD) $(SHARED) subset

test-all: everything .venv/proofs-installed .venv-torch/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-heavy.txt
	$(CTEST)
	tests/run-acceptance $(BUILD) $(SHARED) whole

sanitize: .venv/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-sanitizers.txt
	KERNELC_SHARED_DIR=$(SHARED) tests/run-sanitizers $(BUILD)

fuzz: build .venv/installed
	tools/setup/install-debian-packages tools/setup/debian-packages-sanitizers.txt
	.venv/bin/python tests/fuzz/run.py $(BUILD)

lint: everything
	tools/setup/install-debian-packages tools/setup/debian-packages-lint.txt
	tools/lint $(BUILD)

reference: $(BUILD)/build.ninja
	cmake --build $(BUILD) --target kernelc_op_reference kernelc_plan_reference

bench: everything .venv-torch/bench-installed
	bench/run-cpu $(BUILD) $(SHARED)

gpu-kit: everything $(KIT_PYTHON)
	tools/setup/install-debian-packages tools/setup/debian-packages-kit.txt
	cmake -B $(BUILD) -DKERNELC_KIT_PYTHON=$(abspath $(KIT_PYTHON)) --log-level=NOTICE
	cmake --build $(BUILD) --parallel $(JOBS) --target kernelc_kit_python
	.venv/bin/python tools/gpu-kit/pack.py $(BUILD) $(SHARED) $(BUILD)/gpu-kit

rehearsal: gpu-kit .venv-torch/installed
	KERNELC_CACHE_DIR=$(abspath $(BUILD))/test-cache tools/gpu-kit/rehearse $(BUILD)/gpu-kit $(KIT_PYTHON)

everything: .venv/installed $(BUILD)/build.ninja
	cmake -B $(BUILD) -DKERNELC_TESTS=ON -DKERNELC_BENCHMARKS=ON --log-level=NOTICE
	cmake --build $(BUILD) --parallel $(JOBS)

packages:
	tools/setup/install-debian-packages tools/setup/debian-packages.txt

$(BUILD)/build.ninja: | packages
	cmake -S . -B $(BUILD) -G Ninja -DKERNELC_TESTS=OFF -DKERNELC_BENCHMARKS=OFF $(CMAKE_FLAGS)

.venv/installed: tools/setup/requirements.txt | packages
	python3 -m venv .venv
	.venv/bin/pip install --quiet --requirement $<
	touch $@

.venv/proofs-installed: tools/setup/requirements-proofs.txt .venv/installed
	.venv/bin/pip install --quiet --requirement $<
	touch $@

.venv-torch/installed: tools/setup/requirements-torch.txt | packages
	python3 -m venv .venv-torch
	.venv-torch/bin/pip install --quiet --requirement $<
	touch $@

.venv-torch/bench-installed: tools/setup/requirements-bench.txt .venv-torch/installed
	.venv-torch/bin/pip install --quiet --requirement $<
	touch $@

# Debian 12 has no Python 3.12, so it comes from conda-forge.
.venv-kit/bin/python: tools/setup/requirements-kit.txt
	@command -v micromamba >/dev/null || \
	  { echo "error: install micromamba, or name a Python 3.12: make gpu-kit KIT_PYTHON=/usr/bin/python3.12" >&2; exit 1; }
	rm -rf .venv-kit
	micromamba create --yes --quiet --prefix $(abspath .venv-kit) --override-channels --channel conda-forge python=3.12 pip
	$@ -m pip install --quiet --requirement $< || { rm -rf .venv-kit; exit 1; }
	touch $@

clean:
	rm -rf $(BUILD)
